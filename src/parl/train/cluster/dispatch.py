"""Handing requests to rollout workers, and to others when one dies."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence

from parl.episode import Episode, StopReason
from parl.errors import ParlError
from parl.rollout.groups import RolloutRequest
from parl.rollout.sampling import Completed
from parl.swarm.event_loop import run_to_end
from parl.train.cluster.actors import RESUME, Died, RayActor
from parl.train.cluster.weights import WeightsRef

# A task may be what kills its worker, and must not do so for ever.
_SPARE_TRIES = 2
_MOST_OUTAGES = 8


class ClusterSampler:
    """Requests are tasks on the process's event loop, so they move on whenever the driver waits."""

    def __init__(
        self,
        workers: Sequence[RayActor],
        episodes_each: int,
        publish: Callable[[], WeightsRef],
        replace: Callable[[str], Awaitable[RayActor]],
    ) -> None:
        self._loads = dict.fromkeys(workers, 0)  # episodes that each living worker has been given
        self._episodes_each = episodes_each
        self._tries = len(workers) + _SPARE_TRIES
        self._publish = publish
        self._replace = replace
        self._weights = WeightsRef(-1)
        self._line = asyncio.Lock()  # only the first in line watches for room
        self._changed = asyncio.Event()
        self._replacing = 0
        self._outages: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[object]] = set()

    def start(self, requests: Sequence[RolloutRequest]) -> Iterator[Completed]:
        async def queue() -> dict[asyncio.Task[list[Episode]], int]:
            return {
                asyncio.create_task(self._run(request)): at for at, request in enumerate(requests)
            }

        self._weights = self._publish()
        numbers = run_to_end(queue())
        for task in numbers:
            self._keep(task)
        return _as_completed(numbers)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, request: RolloutRequest) -> list[Episode]:
        for tries_left in reversed(range(self._tries)):
            # The last try has a worker to itself, so that no other task can be to blame.
            weight = len(request.seeds) if tries_left else self._episodes_each + 1
            worker = await self._seat(weight, beside=self._episodes_each if tries_left else 0)
            try:
                group: list[Episode] = await worker.call("run", request, self._weights)
                self._check_health(worker, group)
                return group
            except Died as error:
                cause = error
                self._lose(worker)
            finally:
                if worker in self._loads:
                    self._loads[worker] -= weight
                self._changed.set()
        raise ParlError(
            f"{self._tries} workers died while they ran task {request.task.id}. {cause}"
        )

    async def _seat(self, episodes: int, beside: int) -> RayActor:
        """The least busy worker, once it has at most `beside` other episodes."""
        async with self._line:
            while True:
                worker = min(self._loads, key=self._loads.__getitem__, default=None)
                if worker and self._loads[worker] <= beside:
                    self._loads[worker] += episodes
                    return worker
                if not (worker or self._replacing):
                    raise ParlError(f"no rollout worker is left. {RESUME}")
                self._changed.clear()
                await self._changed.wait()

    def _check_health(self, worker: RayActor, group: list[Episode]) -> None:
        """One that fails at once is always the least busy, and would swallow most of the tasks."""
        is_down = all(episode.orchestrator.stop_reason is StopReason.OUTAGE for episode in group)
        self._outages[worker.name] = self._outages[worker.name] + 1 if is_down else 0
        if self._outages[worker.name] >= _MOST_OUTAGES:
            cause = group[0].orchestrator.error
            raise ParlError(f"{worker.name} lost {_MOST_OUTAGES} groups in a row: {cause}")

    def _lose(self, worker: RayActor) -> None:
        if self._loads.pop(worker, None) is not None:
            logging.getLogger("parl").warning("%s has died; its groups run again", worker.name)
            worker.stop()
            self._replacing += 1
            self._keep(asyncio.create_task(self._add(worker.name)))

    async def _add(self, name: str) -> None:
        try:
            self._loads[await self._replace(name)] = 0
        except ParlError as error:
            logging.getLogger("parl").warning("%s could not be replaced: %s", name, error)
        finally:
            self._replacing -= 1
            self._changed.set()

    def _keep(self, task: asyncio.Task[object]) -> None:
        def forget(_: object) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                task.exception()  # or asyncio would print every failure after the first

        self._tasks.add(task)
        task.add_done_callback(forget)


def _as_completed(numbers: dict[asyncio.Task[list[Episode]], int]) -> Iterator[Completed]:
    while numbers:
        done, _ = run_to_end(asyncio.wait(numbers, return_when=asyncio.FIRST_COMPLETED))
        yield {numbers.pop(task): task.result() for task in done}
