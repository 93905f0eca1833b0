"""An export's models: in this process, or on a server that has their weights."""

import asyncio
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

from parl.chat.codec import ChatCodec
from parl.config.agents import AgentSettings
from parl.config.settings import Settings
from parl.episode import Transcript, Turn
from parl.errors import ParlError
from parl.files.text import read_text
from parl.rollout.engine_pool import EngineFactory, EnginePool, local_factory
from parl.swarm.engine import ChatEngine, Sampling
from parl.swarm.event_loop import loop_in_a_thread, on_loop
from parl.swarm.thinking import Thinking
from parl.swarm.tools import Tool
from parl.tasks.naming import PYTHON

Api = Literal["vllm", "sglang", "chat"]
# Past this a text is not even tokenised.
_MOST_CHARACTERS_A_TOKEN = 8


class ExportedModel:
    """Loads once. Its connections belong to an event loop, so each loop asks for an engine."""

    def __init__(
        self,
        folder: Path | None,
        agent: AgentSettings,
        api: Api,
        settings: Settings,
        engines: EnginePool,
    ) -> None:
        takes_ids = folder and not agent.endpoint.startswith(PYTHON)
        self._agent, self._api = agent, api if takes_ids else "chat"
        self._codec: ChatCodec | None = None
        self._context_length = settings.model.context_length
        if not folder:
            return
        if not agent.endpoint:
            model = engines.frozen_model(str(folder), agent.thinking)
            self._local = _OffTheLoop(local_factory(model, settings)())
            self._codec, self._context_length = model.codec, model.context_length
        elif self._api != "chat":
            self._codec = _codec(folder, agent.thinking)

    def factory(self, engines: EnginePool) -> EngineFactory:
        if not self._agent.endpoint:
            return lambda: self._local
        if not self._codec:
            return engines.frozen(self._agent)
        return engines.served(self._agent, self._api, self._codec)

    def has_room_for(self, text: str) -> bool:
        """Without the tokenizer, only the server can tell."""
        if not self._codec:
            return True
        is_plausible = len(text) < _MOST_CHARACTERS_A_TOKEN * self._context_length
        return is_plausible and self._codec.count(text) < self._context_length


def check_plain(folder: Path) -> None:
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
        config = folder / "generation_config.json"
        ends = json.loads(read_text(config, 1)).get("eos_token_id") if config.exists() else None
    except (OSError, ValueError, KeyError, AttributeError) as error:
        raise ParlError(f"cannot read the tokenizer in {folder}: {error}") from None
    return ChatCodec(tokenizer, thinking, ends)


class _OffTheLoop:
    """A model in this process holds up its event loop, so it gets one apart from the caller's."""

    def __init__(self, engine: ChatEngine) -> None:
        self._engine = engine

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        return await on_loop(_models_loop(), self._engine.next_turn(transcript, tools, sampling))


@cache
def _models_loop() -> asyncio.AbstractEventLoop:
    return loop_in_a_thread("models")
