"""A token engine that runs a model in this process, batching all the agents that wait on it."""

import asyncio
import logging
import re
from array import array
from collections.abc import Sequence
from functools import partial
from hashlib import blake2b

import torch

from parl.device import free_memory
from parl.errors import Outage, OutOfMemory
from parl.inference.continuous import ContinuousDecoder
from parl.inference.decoding import CausalModel, Decoder, Request
from parl.inference.padded import PaddedDecoder
from parl.swarm.causes import Cause
from parl.swarm.engine import Completion, Sampling
from parl.swarm.single_flight import SingleFlight

# Of the free memory. The other role's cache and the learner need the rest.
_CACHE_SHARE = 0.3
# A CPU is too slow to keep more in use, and finished turns would fill it.
_MOST_CACHE_ON_A_CPU = 2 << 30
# On a CPU, and within cuBLAS, torch raises a plain RuntimeError, so the type does not tell.
_OUT_OF_MEMORY = re.compile("MemoryError|out of memory|can't allocate|ALLOC_FAILED|bad_alloc")


class LocalEngine:
    """The model runs on the event loop, a pass at a time, and yields in between.

    With no thread involved, the same episodes always form the same batches and so give the same
    numbers. The cache is dropped when the weights' version changes.
    """

    def __init__(
        self,
        model: CausalModel,
        max_sequences: int = 128,
        cache_mb: int = 1024,
        replies: SingleFlight[Completion] | None = None,
        drafts: bool = True,
    ) -> None:
        """Engines of one model that are given the same `replies` reuse each other's greedy ones.

        With a `cache_mb` of 0, the cache takes a share of the memory that is free.
        """
        self._model = model
        self._max_sequences = self._usual_sequences = max_sequences
        self._memory = cache_mb << 20
        self._drafts = drafts
        self._decoder: Decoder | None = None
        self._version = model.version
        self._waiting: list[Request] = []
        self._has_failed_one = False
        self._futures: dict[Request, asyncio.Future[Completion]] = {}
        self._driver: asyncio.Task[None] | None = None
        self._greedy = replies or SingleFlight(remember=4096)

    @property
    def context_length(self) -> int:
        return self._model.context_length

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        sample = partial(self._sample, prompt_ids, stop_ids, sampling)
        if sampling.temperature:
            return await sample()
        prompt = blake2b(array("q", prompt_ids)).digest()
        key = (self._model.version, prompt, stop_ids, sampling.max_tokens, sampling.grammar)
        return await self._greedy.get(key, sample)

    async def _sample(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        request = Request(list(prompt_ids), stop_ids, sampling)
        try:
            request.begin(self._model)
        except ValueError as error:
            raise Outage(Cause.of(error).within("sampling failed: {}")) from None
        self._futures[request] = asyncio.get_running_loop().create_future()
        self._waiting.append(request)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        try:
            return await self._futures[request]
        finally:
            del self._futures[request]
            request.done = True  # if it was cancelled, the decoder lets it go at its next step

    async def _drive(self) -> None:
        while self._futures:
            try:
                for request in self._step():
                    self._resolve(request)
                    if self._has_failed_one:  # and the model itself is sound
                        self._widen()
            except Exception as error:
                self._recover(error)
            await asyncio.sleep(0)
        self._widen()

    def _widen(self) -> None:
        self._has_failed_one = False
        if self._max_sequences < self._usual_sequences:
            self._decoder, self._max_sequences = None, self._usual_sequences

    @torch.inference_mode()
    def _step(self) -> list[Request]:
        if self._decoder is None or self._version != self._model.version:
            self._start_afresh()
        assert self._decoder
        self._waiting = [request for request in self._waiting if not request.done]
        return self._decoder.step(self._waiting)

    def _start_afresh(self) -> None:
        """A new decoder. Turns under way begin again, so that each has one weights version."""
        self._decoder, self._version = None, self._model.version
        self._waiting = [request for request in self._futures if not request.done]
        for request in (request for request in self._waiting if request.token_ids):
            request.begin(self._model)
        if like := self._model.token_cache:
            limits = self._max_sequences, self._memory or _room_for_cache(like[0].device)
            self._decoder = ContinuousDecoder(self._model, like, *limits, self._drafts)
        else:
            self._decoder = PaddedDecoder(self._model, self._max_sequences)

    def _resolve(self, request: Request) -> None:
        future = self._futures.get(request)
        if future and not future.done():
            drawn = request.token_ids, request.logprobs
            future.set_result(Completion(*drawn, self._version, request.masks))

    def _recover(self, error: Exception) -> None:
        """Batches are halved until they fit, or until the one turn that fails is alone."""
        cause = Cause(f"{type(error).__name__}: {error}", Cause.of(error).loggable)
        is_memory = bool(_OUT_OF_MEMORY.search(cause))
        for request in (request for request in self._futures if request.done):
            self._resolve(request)
        unfinished = [request for request in self._futures if not request.done]
        if (at_once := min(self._max_sequences, len(unfinished))) > 1:
            self._decoder, self._max_sequences = None, at_once // 2
            if is_memory:
                message = "the sampler ran out of memory, and goes on with %d sequences at a time"
                logging.getLogger("parl").warning(message, self._max_sequences)
            return
        failure: Exception = Outage(cause.within("sampling failed: {}"))
        if is_memory:
            advice = "lower sampler.cache_mb or model.context_length"
            message = f"sampling one turn ran out of memory; {advice} ({{}})"
            failure = OutOfMemory(cause.within(message))
        running = [request for request in unfinished if request not in self._waiting]
        self._fail(running or unfinished[:1], failure)
        self._has_failed_one = not is_memory

    def _fail(self, requests: list[Request], failure: Exception) -> None:
        self._decoder = None
        for request in requests:
            request.done = True
            if not (future := self._futures[request]).done():
                future.set_exception(failure)


def _room_for_cache(device: torch.device) -> int:
    room = int(free_memory(device) * _CACHE_SHARE)
    return min(room, _MOST_CACHE_ON_A_CPU) if device.type == "cpu" else room
