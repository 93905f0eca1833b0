"""The routes of vLLM and SGLang: ids in, ids and log-probs out, and new weights."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, Protocol

from parl.clients.client import HttpClient, Refused
from parl.errors import Outage
from parl.swarm.causes import Cause
from parl.swarm.engine import Sampling

Sampled = tuple[list[int], list[float]]

# Every field is sent, because an unset one is taken from the model's generation config.
_WHOLE_DISTRIBUTION = {
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
# As SGLang says it, with status 400. vLLM answers 404.
_UNKNOWN_ADAPTER = re.compile("LoRA.*(does not exist|never been loaded|not loaded)")


class WeightsLost(Outage):
    """The server does not have the weights that it was given, as after a restart."""


class TokenServer(Protocol):
    # The adapter's name on the server, or the whole weights' version. None is the server's own.
    weights_name: str | None

    async def serve(self, weights: Path) -> None:
        """Sample from the weights in this folder from now on. Its name is never used twice."""

    async def release(self, name: str) -> None:
        """Take this adapter off the server."""

    async def sample(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Sampled: ...


class Vllm:
    """Takes LoRA adapters only: its full weights travel outside HTTP."""

    def __init__(self, server: HttpClient, temperature: float) -> None:
        """`temperature` is the one at which log-probs will be learned from."""
        self._server = server
        self.weights_name: str | None = None
        self._must_check_logprobs = temperature != 1

    async def serve(self, weights: Path) -> None:
        body = {"lora_name": weights.name, "lora_path": str(weights)}
        await self._server.post("/v1/load_lora_adapter", body, expect_json=False)
        self.weights_name = weights.name
        if self._must_check_logprobs:
            await self._check_logprobs()
            self._must_check_logprobs = False

    async def release(self, name: str) -> None:
        with suppress(WeightsLost), _naming_an_adapter():
            body = {"lora_name": name}
            await self._server.post("/v1/unload_lora_adapter", body, expect_json=False)

    async def sample(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling, **more: Any
    ) -> Sampled:
        body = _WHOLE_DISTRIBUTION | {
            "model": self.weights_name,
            "prompt": list(prompt_ids),
            "max_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "seed": sampling.seed,
            "stop_token_ids": sorted(stop_ids),
            "logprobs": 0,
            "return_token_ids": True,
        }
        with _naming_an_adapter():
            reply = await self._server.post("/v1/completions", body | more, hooks=_Unbroken())
        try:
            choice = reply["choices"][0]
            return _checked(choice["token_ids"], choice["logprobs"]["token_logprobs"])
        except (LookupError, TypeError, ValueError):
            raise _without_ids(self._server, reply) from None

    async def _check_logprobs(self) -> None:
        """With one token left to choose, its log-prob is 0 only if taken after processing."""
        _, (logprob,) = await self.sample([0], frozenset(), Sampling(1, 1.0, seed=0), top_k=1)
        if logprob < -1e-6:
            raise Outage(
                f"{self._server.url} gives log-probs before temperature; start vLLM with "
                "--logprobs-mode processed_logprobs, or set train.temperature=1"
            )


class Sglang:
    def __init__(self, server: HttpClient, with_adapter: bool) -> None:
        self._server = server
        self._with_adapter = with_adapter
        self.weights_name: str | None = None

    async def serve(self, weights: Path) -> None:
        if self._with_adapter:
            await self._order("/load_lora_adapter", lora_name=weights.name, lora_path=str(weights))
        else:
            # The update's own flush fails while a cancelled request winds down. This one waits.
            about = {"model_path": str(weights), "weight_version": weights.name}
            await self._order("/update_weights_from_disk", **about, flush_cache=False)
            await self._server.post("/flush_cache?timeout=30", {}, expect_json=False)
        self.weights_name = weights.name

    async def release(self, name: str) -> None:
        if self._with_adapter:
            with suppress(WeightsLost), _naming_an_adapter():
                await self._order("/unload_lora_adapter", lora_name=name)

    async def sample(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Sampled:
        parameters = _WHOLE_DISTRIBUTION | {
            "max_new_tokens": sampling.max_tokens,
            "temperature": sampling.temperature,
            "stop_token_ids": sorted(stop_ids),
            "no_stop_trim": True,
        }
        name = self.weights_name
        body = {
            "input_ids": list(prompt_ids),
            "sampling_params": parameters,
            "return_logprob": True,
            "lora_path": name if self._with_adapter else None,
        }
        with _naming_an_adapter():
            reply = await self._server.post("/generate", body, hooks=_Unbroken())
        try:
            about = reply["meta_info"]
            # A server that has restarted goes on without a word, with the model that it began with.
            if name and not self._with_adapter and about["weight_version"] != name:
                raise WeightsLost(f"{self._server.url} samples from other weights than ours")
            logprobs, ids, _ = zip(*about["output_token_logprobs"], strict=True)
            if list(ids) != reply["output_ids"]:
                raise ValueError("the log-probs are those of other tokens")
            return _checked(ids, logprobs)
        except (LookupError, TypeError, ValueError):
            raise _without_ids(self._server, reply) from None

    async def _order(self, route: str, **body: object) -> None:
        try:
            reply = await self._server.post(route, body)
        except Refused as refusal:
            if refusal.status == HTTPStatus.FORBIDDEN:
                raise Outage(f"{refusal}, and start SGLang with it as --admin-api-key") from None
            raise
        if not (isinstance(reply, dict) and reply.get("success")):
            raise Outage(f"{self._server.url}{route} failed: {self._server.quote(reply)}")


class _Unbroken:
    """Has a sample that the server broke off drawn again."""

    async def at_its_turn(self) -> None:
        pass

    async def problem_of(self, answer: Any) -> Cause | None:
        match answer:
            case {"choices": [{"finish_reason": "abort" | "error"}, *_] | []}:
                return Cause("aborted a request")
            case {"meta_info": {"finish_reason": {"type": "abort" | "error"}}}:
                return Cause("aborted a request")
        return None


@contextmanager
def _naming_an_adapter() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND or _UNKNOWN_ADAPTER.search(refusal.detail):
            raise WeightsLost(Cause.of(refusal)) from None
        raise


def _checked(ids: Sequence[int], logprobs: Sequence[float]) -> Sampled:
    is_whole = len(ids) == len(logprobs) > 0 and all(type(id) is int for id in ids)
    if not (is_whole and all(map(math.isfinite, logprobs))):
        raise ValueError("each token needs its id and its log-prob")
    return list(ids), list(logprobs)


def _without_ids(server: HttpClient, reply: Any) -> Outage:
    problem = "replied without token ids and their log-probs, and text cannot be learned from"
    return Outage(Cause.quoting(f"{server.url} {problem}", server.quote(reply)))
