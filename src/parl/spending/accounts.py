"""What every paid call of one command goes through."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from parl.episode import Transcript, Turn
from parl.runs.folder import RunFolder
from parl.spending.cache import Cache
from parl.spending.ledger import Ledger
from parl.spending.settings import SpendingSettings
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.tools import Tool

_MILLION = 1e6


@dataclass(frozen=True)
class Accounts:
    ledger: Ledger
    cache: Cache

    @classmethod
    def open(cls, settings: SpendingSettings, folder: RunFolder | None, kept: bool = False) -> Self:
        """`kept` accounts go on from the run's own total. Any others count from nothing."""
        home = folder.path if folder else Path("runs")
        cache = Cache(Path(settings.cache_folder or home / "cache").absolute())
        return cls(Ledger(settings.cap, folder.spending if folder and kept else None), cache)


@dataclass(frozen=True)
class TokenMeter:
    """Charges for an endpoint's tokens, at prices for a million."""

    ledger: Ledger
    name: str
    input_price: float
    output_price: float

    async def check(self) -> None:
        await self.ledger.check()

    async def charge(self, input_tokens: int, output_tokens: int) -> float:
        cost = input_tokens * self.input_price / _MILLION
        cost += output_tokens * self.output_price / _MILLION
        await self.ledger.charge(self.name, cost)
        return cost


@dataclass(frozen=True)
class MeteredChat:
    """A chat engine whose turns are charged for."""

    engine: ChatEngine
    meter: TokenMeter

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        await self.meter.check()
        turn = await self.engine.next_turn(transcript, tools, sampling)
        turn.cost = await self.meter.charge(turn.input_tokens, turn.tokens)
        return turn


class PricedChat(MeteredChat):
    """A local model's turns have a cost for the reward, but they count towards no cap."""

    def __init__(self, engine: ChatEngine, input_price: float, output_price: float) -> None:
        super().__init__(engine, TokenMeter(Ledger(), "", input_price, output_price))
