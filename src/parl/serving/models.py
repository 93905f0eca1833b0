"""An export's models: in this process, or on a server that has their weights."""

import asyncio
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from parl.engines.chat_codec import ChatCodec
from parl.engines.served import ServerEngine
from parl.engines.token_chat import TokenChat
from parl.engines.token_servers import Sglang, TokenServer, Vllm
from parl.episode import Transcript, Turn
from parl.errors import ParlError
from parl.files.text import read_text
from parl.runs.shipped import is_shipped
from parl.spending.accounts import TokenMeter
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.thinking import Thinking
from parl.swarm.tools import Tool
from parl.train.players import Players, local_player
from parl.train.settings import AgentSettings, Settings

Api = Literal["vllm", "sglang", "chat"]


class ExportedModel:
    """Loads once. Its connections belong to an event loop, so each loop asks for an engine."""

    def __init__(
        self,
        folder: Path | None,
        agent: AgentSettings,
        api: Api,
        settings: Settings,
        players: Players,
    ) -> None:
        self._agent, self._api = agent, api if folder else "chat"
        self._context_length = settings.model.context_length
        if not folder:
            return
        if not agent.endpoint:
            if not any(map(is_shipped, folder.parents)):
                _check_plain(folder)
            model = players.loader.frozen(str(folder.resolve()), agent.thinking)
            self._local = _OffTheLoop(local_player(model, settings)())
        elif api != "chat":
            self._codec = _codec(folder, agent.thinking)

    def engine(self, players: Players) -> ChatEngine:
        agent = self._agent
        if not agent.endpoint:
            return self._local
        if self._api == "chat":
            return players.frozen(agent)()
        connection = players.server(agent.endpoint.removesuffix("/v1"), agent.api_key_env)
        server: TokenServer = Sglang(connection, with_adapter=False)
        if self._api == "vllm":
            server = Vllm(connection, temperature=1)
            server.adapter = agent.model
        engine = TokenChat(ServerEngine(server, self._context_length), self._codec)
        return _Metered(engine, meter) if (meter := players.meter(agent)) else engine


def _check_plain(folder: Path) -> None:
    """An adapter names a base to download, and a quantised model may fetch kernels."""
    try:
        is_quantised = "quantization_config" in json.loads(read_text(folder / "config.json", 16))
    except (ValueError, TypeError, RecursionError):
        raise ParlError(f"{folder / 'config.json'} is damaged") from None
    if is_quantised or (folder / "adapter_config.json").exists():
        raise ParlError(f"{folder} is not as `parl export` wrote it; serve it at an endpoint")


def _codec(folder: Path, thinking: Thinking) -> ChatCodec:
    from transformers import PreTrainedTokenizerFast  # AutoTokenizer would import torch

    try:
        tokenizer: Any = PreTrainedTokenizerFast.from_pretrained(
            folder.resolve(), trust_remote_code=False
        )
    except (OSError, ValueError, KeyError) as error:
        raise ParlError(f"cannot read the tokenizer in {folder}: {error}") from None
    return ChatCodec(tokenizer, thinking)


@dataclass(frozen=True)
class _Metered:
    engine: ChatEngine
    meter: TokenMeter

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        await self.meter.check()
        turn = await self.engine.next_turn(transcript, tools, sampling)
        turn.cost = await self.meter.charge(turn.input_tokens, turn.tokens)
        return turn


class _OffTheLoop:
    """A model in this process holds up its event loop, so it gets one apart from the caller's."""

    def __init__(self, engine: ChatEngine) -> None:
        self._engine = engine

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        turn = self._engine.next_turn(transcript, tools, sampling)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(turn, _models_loop()))


@cache
def _models_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="parl models", daemon=True).start()
    return loop
