"""The engine behind each role: a model in this process, a chat endpoint or a token server."""

import json
import re
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from parl.chat.token_chat import TokenChat
from parl.clients.chat_endpoint import ChatEndpoint
from parl.clients.client import HttpClient
from parl.clients.function import FunctionClient
from parl.clients.server_engine import ServerEngine, SyncedServerEngine, WeightSync
from parl.clients.token_servers import Sglang, TokenServer, Vllm
from parl.config.agents import AgentSettings, ModelSettings
from parl.config.context import RunContext
from parl.config.settings import Settings
from parl.config.start import frozen_model, start_model
from parl.models.places import is_adapter
from parl.runs.folder import RunFolder
from parl.spending.accounts import Accounts, MeteredChat, TokenMeter
from parl.swarm.engine import ChatEngine, Completion
from parl.swarm.event_loop import run_to_end
from parl.swarm.memory import MemoryGate
from parl.swarm.single_flight import SingleFlight
from parl.swarm.thinking import Thinking
from parl.swarm.tools import name_of
from parl.tasks.naming import PYTHON, resolve_function

if TYPE_CHECKING:
    from parl.chat.codec import ChatCodec
    from parl.inference.decoding import CausalModel
    from parl.models.language_model import LanguageModel
    from parl.models.loading import Loader
    from parl.models.quick_llama import QuickLoader

# Gives the engine for one rollout. A local one is new each time, so that a rollout never depends
# on what ran before it.
EngineFactory = Callable[[], ChatEngine]
_REUSED_REPLIES = 100_000
_OF_THE_REQUEST = {"call_format", "extra_body"}
_USUAL_KEY = AgentSettings().api_key_env
_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")


def local_factory(model: "CausalModel", settings: Settings, reuses: bool = False) -> EngineFactory:
    """With `reuses`, a greedy reply is remembered from one rollout to the next."""
    from parl.inference.engine import LocalEngine

    limits = settings.sampler.max_sequences, settings.sampler.cache_mb
    drafts = settings.sampler.drafts
    replies: SingleFlight[Completion] | None = SingleFlight(_REUSED_REPLIES) if reuses else None
    return lambda: TokenChat(LocalEngine(model, *limits, replies, drafts), model.codec)


def codec_of(factory: EngineFactory) -> "ChatCodec | None":
    engine = factory()
    return engine.codec if isinstance(engine, TokenChat) else None


def shares_server(agent: AgentSettings, settings: Settings) -> bool:
    """Whether this frozen agent is the model that the policy's server has without any adapter."""
    model = settings.model
    is_base = agent.model == model.name if agent.model else not settings.warm_start.before_rl
    is_kept_here = settings.cluster.subagent_workers or settings.subagent.reuse_replies
    is_served = (
        settings.sampler.server != "local" and model.lora_rank and not is_adapter(model.name)
    )
    return bool(is_served and is_base and not (agent.endpoint or is_kept_here))


class EnginePool:
    """Holds a run's models and connections. With endpoints alone, torch is never loaded."""

    def __init__(
        self,
        settings: Settings,
        folder: RunFolder | None,
        accounts: Accounts,
        only_answers: bool = False,
    ) -> None:
        """With `only_answers`, no model has weights to share with one that learns."""
        self._only_answers = only_answers
        self._accounts = accounts
        self._settings = settings
        self._folder = folder
        self._clients: dict[tuple[str, str], HttpClient] = {}
        self._functions: dict[str, FunctionClient] = {}
        self._to_close = AsyncExitStack()

    @classmethod
    def of(cls, run: RunContext, only_answers: bool = False) -> Self:
        return cls(run.settings, run.folder, run.accounts, only_answers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        run_to_end(self.close())

    async def close(self) -> None:
        await self._to_close.aclose()

    @cached_property
    def loader(self) -> "Loader":
        from parl.models.loading import Loader

        return Loader(self._settings.model, self._folder)

    @cached_property
    def _quick_loader(self) -> "QuickLoader":
        from parl.models.quick_llama import QuickLoader

        return QuickLoader(self._settings.model)

    def _quick(self, name: str, thinking: Thinking) -> "CausalModel | None":
        return self._quick_loader.frozen(name, thinking) if self._only_answers else None

    def frozen_model(self, name: str, thinking: Thinking) -> "CausalModel":
        return self._quick(name, thinking) or self.loader.frozen(name, thinking)

    def start(self) -> EngineFactory:
        """The orchestrator before RL."""
        return self.frozen(AgentSettings(thinking=self._settings.model.thinking))

    def trained(self, checkpoint: Path) -> EngineFactory:
        if str(checkpoint) == self._settings.model.name and not self._folder:  # an export
            return self.start()
        if quick := self._quick(str(checkpoint), self._settings.model.thinking):
            return local_factory(quick, self._settings)
        model = self.new_policy()
        model.load_checkpoint(checkpoint)
        return local_factory(model, self._settings)

    def gate(self, run: RunContext) -> MemoryGate | None:
        """The gate on the shared memory, if the checkpoint has learned one."""
        return self._settings.memory.trained_gate(run.checkpoint) if run.checkpoint else None

    def frozen(self, agent: AgentSettings, reuses: bool = False) -> EngineFactory:
        main = self._settings.model
        if agent.endpoint:
            return self._endpoint(agent)
        if main.endpoint and not agent.model:
            shared = main.model_dump(
                include={"endpoint", "api_key_env", "input_price", "output_price"}
            )
            own = agent.model_dump(include=_OF_THE_REQUEST, exclude_defaults=True)
            shared |= main.model_dump(include=_OF_THE_REQUEST) | own
            return self._endpoint(agent.model_copy(update=shared | {"model": main.name}))
        name = frozen_model(agent.model, self._settings, self._folder)
        return local_factory(self.frozen_model(name, agent.thinking), self._settings, reuses)

    def start_model(self) -> "LanguageModel":
        return self.loader.frozen(start_model(self._settings, self._folder))

    def new_policy(self) -> "LanguageModel":
        policy = self.loader.policy(start_model(self._settings, self._folder), self._settings.seed)
        if parts := self._settings.train.only_tokens:
            policy.train_only_tokens(parts)
        return policy

    def learning(self, model: "LanguageModel") -> EngineFactory:
        """The policy during training, which may sample on a server."""
        if self._settings.sampler.server == "local":
            return local_factory(model, self._settings)
        engine = SyncedServerEngine(model, self.weight_sync())
        return lambda: TokenChat(engine, model.codec)

    def base_on_server(
        self, agent: AgentSettings, codec: "ChatCodec", context: int
    ) -> EngineFactory:
        """An agent that `shares_server` with the policy, whose codec and context these are."""
        chat = TokenChat(
            ServerEngine(self.token_server(), context), codec.with_thinking(agent.thinking)
        )
        return lambda: chat

    def served(self, agent: AgentSettings, api: str, codec: "ChatCodec") -> EngineFactory:
        """Frozen weights on vLLM or SGLang, which are sent token ids as in training."""
        client = self._client(agent.endpoint.removesuffix("/v1"), agent.api_key_env)
        server: TokenServer = Sglang(client, with_adapter=False)
        if api == "vllm":
            server = Vllm(client, temperature=1)
            server.weights_name = agent.model
        chat = TokenChat(ServerEngine(server, self._settings.model.context_length), codec)
        engine = MeteredChat(chat, meter) if (meter := self._meter(agent)) else chat
        return lambda: engine

    @property
    def clients(self) -> list[HttpClient | FunctionClient]:
        return [*self._clients.values(), *self._functions.values()]

    def token_server(self) -> TokenServer:
        """The server on which the policy samples while it learns."""
        settings, sampler = self._settings, self._settings.sampler
        url = sampler.endpoint.rstrip("/").removesuffix("/v1")
        client = self._client(url, sampler.api_key_env, sampler.max_sequences)
        if sampler.server == "vllm":
            return Vllm(client, settings.train.temperature)
        return Sglang(client, with_adapter=bool(settings.model.lora_rank))

    def weight_sync(self) -> WeightSync:
        assert self._folder
        staleness = self._settings.cluster.staleness
        weight_sync = WeightSync(self.token_server(), self._folder.path / "served", staleness)
        self._to_close.push_async_callback(weight_sync.close)
        return weight_sync

    def _endpoint(self, agent: AgentSettings) -> EngineFactory:
        client = self.chat_client(agent.endpoint, agent.api_key_env)
        request = agent.call_format, json.loads(agent.extra_body or "{}")
        engine = ChatEndpoint(client, agent.model, agent.thinking, self._meter(agent), *request)
        return lambda: engine

    def _meter(self, agent: AgentSettings) -> TokenMeter | None:
        prices = agent.input_price, agent.output_price
        return TokenMeter(self._accounts.ledger, agent.model, *prices) if any(prices) else None

    def chat_client(self, endpoint: str, key_variable: str) -> HttpClient | FunctionClient:
        if not endpoint.startswith(PYTHON):
            return self._client(endpoint, key_variable)
        if endpoint not in self._functions:
            function = resolve_function("endpoint", endpoint.removeprefix(PYTHON), {})
            limits = self._settings.endpoints.concurrency, self._settings.endpoints.seconds
            self._functions[endpoint] = FunctionClient(name_of(function), function, *limits)
        return self._functions[endpoint]

    def _client(self, url: str, key_variable: str, concurrency: int = 0) -> HttpClient:
        """Roles that use the same server share its limit."""
        if key_variable == _USUAL_KEY and not _owns_usual_key(url, self._settings):
            key_variable = ""
        limits, key = self._settings.endpoints, (url.rstrip("/"), key_variable)
        if key not in self._clients:
            self._clients[key] = HttpClient(
                *key, concurrency or limits.concurrency, limits.retries, limits.seconds
            )
            self._to_close.push_async_callback(self._clients[key].close)
        return self._clients[key]


def _owns_usual_key(url: str, settings: Settings) -> bool:
    """A key is one host's. Where several would get it by default, it goes to OpenAI, or else to the
    only one with https, or the only one on another machine, or else to none."""
    roles: list[ModelSettings | AgentSettings] = [settings.model, *settings.worker.values()]
    roles += settings.subagent, settings.late_subagent, settings.teacher, settings.judge
    urls = {url, *(role.endpoint for role in roles if role.api_key_env == _USUAL_KEY)}
    servers = [server for server in map(urlsplit, urls) if server.hostname]
    remote = [server for server in servers if not _THIS_MACHINE.fullmatch(server.hostname or "")]
    secure = [server for server in remote if server.scheme == "https"]
    openai = [server for server in secure if server.hostname == "api.openai.com"]
    hosts = {server.hostname for server in openai or secure or remote}
    return hosts <= {urlsplit(url).hostname}
