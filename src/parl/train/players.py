"""Who plays each role: a model in this process, a chat endpoint or a token server."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from parl.engines.chat_codec import ChatCodec
from parl.engines.chat_endpoint import ChatEndpoint
from parl.engines.served import Handover, ServedEngine
from parl.engines.server import Server
from parl.engines.token_chat import TokenChat
from parl.engines.token_servers import Sglang, TokenServer, Vllm
from parl.runs.folder import RunFolder
from parl.spending.accounts import Accounts, TokenMeter
from parl.swarm.engine import ChatEngine, Completion
from parl.swarm.event_loop import run_to_end
from parl.swarm.memory import Gate
from parl.swarm.once import Once
from parl.train.recipe import Plan
from parl.train.settings import AgentSettings, Settings
from parl.train.start import own_copy, start_model
from parl.train.subject import Subject

if TYPE_CHECKING:
    from parl.train.language_model import LanguageModel
    from parl.train.loading import Loader

# Gives the engine for one rollout. A local one is new each time, so that a rollout never depends
# on what ran before it.
Player = Callable[[], ChatEngine]
_REUSED_REPLIES = 100_000


def local_player(model: "LanguageModel", settings: Settings, reuses: bool = False) -> Player:
    """With `reuses`, a greedy reply is remembered from one rollout to the next."""
    from parl.engines.local import LocalEngine

    limits = settings.sampler.max_sequences, settings.sampler.cache_mb
    replies: Once[Completion] | None = Once(_REUSED_REPLIES) if reuses else None
    return lambda: TokenChat(LocalEngine(model, *limits, replies), model.codec)


def codec_of(player: Player) -> ChatCodec | None:
    engine = player()
    return engine.codec if isinstance(engine, TokenChat) else None


class Players:
    """Holds a run's models and connections. With endpoints alone, torch is never loaded."""

    def __init__(self, settings: Settings, folder: RunFolder | None, accounts: Accounts) -> None:
        self._accounts = accounts
        self._settings = settings
        self._folder = folder
        self._servers: dict[tuple[str, str], Server] = {}
        self._to_close = AsyncExitStack()

    @classmethod
    def of(cls, run: Plan | Subject) -> Self:
        return cls(run.settings, run.folder, run.accounts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        run_to_end(self.close())

    async def close(self) -> None:
        await self._to_close.aclose()

    @cached_property
    def loader(self) -> "Loader":
        from parl.train.loading import Loader

        return Loader(self._settings.model)

    def start(self) -> Player:
        """The orchestrator before RL."""
        return self.frozen(AgentSettings(thinking=self._settings.model.thinking))

    def trained(self, checkpoint: Path) -> Player:
        model = self.new_policy()
        model.load_checkpoint(checkpoint)
        return local_player(model, self._settings)

    def gate(self, subject: Subject) -> Gate | None:
        """The gate on the shared memory, if the checkpoint has learned one."""
        if not (subject.checkpoint and self._settings.memory.admit == "learned"):
            return None
        from parl.train.gate import LearnedGate

        gate = LearnedGate(self._settings.memory)
        gate.load_checkpoint(subject.checkpoint)
        return gate.predict

    def frozen(self, agent: AgentSettings, reuses: bool = False) -> Player:
        """An agent that names no model is the one that RL starts from."""
        main = self._settings.model
        if agent.endpoint:
            return self._endpoint(agent)
        if main.endpoint and not agent.model:
            shared = main.model_dump(
                include={"endpoint", "api_key_env", "input_price", "output_price"}
            )
            return self._endpoint(agent.model_copy(update=shared | {"model": main.name}))
        name = own_copy(agent.model, self._folder) or start_model(self._settings, self._folder)
        return local_player(self.loader.frozen(name, agent.thinking), self._settings, reuses)

    def start_model(self) -> "LanguageModel":
        return self.loader.frozen(start_model(self._settings, self._folder))

    def new_policy(self) -> "LanguageModel":
        return self.loader.policy(start_model(self._settings, self._folder), self._settings.seed)

    def learning(self, model: "LanguageModel") -> Player:
        """The policy during training, which may sample on a server."""
        if self._settings.sampler.server == "local":
            return local_player(model, self._settings)
        engine = ServedEngine(model, self.handover())
        return lambda: TokenChat(engine, model.codec)

    def token_server(self) -> TokenServer:
        settings, sampler = self._settings, self._settings.sampler
        url = sampler.endpoint.rstrip("/").removesuffix("/v1")
        server = self.server(url, sampler.api_key_env, sampler.max_sequences)
        if sampler.server == "vllm":
            return Vllm(server, settings.train.temperature)
        return Sglang(server, with_adapter=bool(settings.model.lora_rank))

    def handover(self) -> Handover:
        assert self._folder
        handover = Handover(self.token_server(), self._folder.path / "served")
        self._to_close.push_async_callback(handover.close)
        return handover

    def _endpoint(self, agent: AgentSettings) -> Player:
        server = self.server(agent.endpoint, agent.api_key_env)
        engine = ChatEndpoint(server, agent.model, agent.thinking, self.meter(agent))
        return lambda: engine

    def meter(self, agent: AgentSettings) -> TokenMeter | None:
        prices = agent.input_price, agent.output_price
        return TokenMeter(self._accounts.ledger, agent.model, *prices) if any(prices) else None

    def server(self, url: str, key_variable: str, concurrency: int = 0) -> Server:
        """Roles that use the same server share its limit."""
        limits, key = self._settings.endpoints, (url.rstrip("/"), key_variable)
        if key not in self._servers:
            self._servers[key] = Server(
                *key, concurrency or limits.concurrency, limits.retries, limits.seconds
            )
            self._to_close.push_async_callback(self._servers[key].close)
        return self._servers[key]
