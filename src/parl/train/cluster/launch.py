"""Starting a run's actors, and stopping them. The driver itself holds no model."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch

from parl.config.context import TrainingRun
from parl.config.settings import Settings
from parl.errors import Outage, ParlError
from parl.remote import client
from parl.rollout.engine_pool import EnginePool, shares_server
from parl.runs.folder import RunFolder
from parl.spending.ledger import Ledger
from parl.swarm.event_loop import gather, run_to_end
from parl.train.cluster.actors import RayActor
from parl.train.cluster.dispatch import ClusterSampler
from parl.train.cluster.learner_group import LearnerGroup
from parl.train.cluster.ledger import RemoteLedger
from parl.train.cluster.pool import Pool, PoolMember
from parl.train.cluster.weights import WeightsRef
from parl.train.cluster.worker import Worker

_MEETING_PLACE = ".learners"


@contextmanager
def connection(settings: Settings) -> Iterator[None]:
    """To the cluster, if the run uses one. A local one gets all the slots that the run needs."""
    cluster = settings.cluster
    slots = (cluster.workers + cluster.subagent_workers + cluster.learners) * cluster.cpus
    with ExitStack() as stack:
        if cluster.workers:
            stack.enter_context(client.connected(cluster.address, slots))
        yield


@contextmanager
def on_cluster(
    run: TrainingRun, engines: EnginePool
) -> Iterator[tuple[LearnerGroup, ClusterSampler]]:
    settings, cluster = run.settings, run.settings.cluster
    is_served = settings.sampler.server != "local"
    if not cluster.gpus and torch.cuda.device_count() > 1:
        logging.getLogger("parl").warning("all processes share one GPU: set cluster.gpus")
    with ExitStack() as stack:
        actors = _Actors(_for_actors(run, stack), stack)
        run_to_end(actors.build(is_served))
        learners = LearnerGroup(actors.learners)
        publish = _publisher(learners, engines, is_served)
        sampler = ClusterSampler(
            actors.workers, settings.sampler.max_sequences, publish, actors.new_worker
        )
        stack.callback(lambda: run_to_end(sampler.close()))
        yield learners, sampler


class _Actors:
    """All are placed before any loads a model, so that a cluster too small is refused at once."""

    def __init__(self, run: TrainingRun, stack: ExitStack) -> None:
        self._run, self._stack, cluster = run, stack, run.settings.cluster
        self._meeting_place = run.out.path / _MEETING_PLACE
        self._meeting_place.unlink(missing_ok=True)
        stack.callback(self._meeting_place.unlink, missing_ok=True)
        self._worker_gpus = cluster.gpus if _workers_hold_a_model(run.settings) else 0
        self.learners = self._start_all("learner", cluster.learners, cluster.gpus)
        self._members = self._start_all("sub-agent worker", cluster.subagent_workers, cluster.gpus)
        self.workers = self._start_all("rollout worker", cluster.workers, self._worker_gpus)

    async def build(self, is_served: bool) -> None:
        bare = replace(self._run, given={})  # only the workers need the user's tasks and functions
        building = [member.build(_checked, PoolMember, bare) for member in self._members]
        await gather(
            [*building, *(self._build_learner(bare, r) for r in range(len(self.learners)))]
        )
        described = await self._members[0].call("describe") if self._members else []
        self._pools = [Pool(list(self._members), *model) for model in described]
        self._served = await self.learners[0].call("describe") if is_served else None
        await gather(map(self._build_worker, self.workers))

    async def new_worker(self, name: str) -> RayActor:
        starting = asyncio.create_task(asyncio.to_thread(self._start, name, self._worker_gpus))
        try:
            return await self._build_worker(await asyncio.shield(starting))
        except BaseException:
            with suppress(ParlError):  # a thread cannot be cancelled, so it is waited for
                (await starting).stop()
            raise

    def _start(self, name: str, gpus: float) -> RayActor:
        actor = RayActor.start(name, self._run.settings.cluster.cpus, gpus)
        self._stack.callback(actor.stop)
        return actor

    def _start_all(self, role: str, count: int, gpus: float) -> list[RayActor]:
        return [self._start(f"{role} {number + 1}", gpus) for number in range(count)]

    async def _build_learner(self, run: TrainingRun, rank: int) -> None:
        await self.learners[rank].build(_checked, _new_learner, run)
        await self.learners[rank].call("join", rank, len(self.learners), self._meeting_place)

    async def _build_worker(self, worker: RayActor) -> RayActor:
        await worker.build(_checked, Worker, self._run, self._pools, self._served)
        return worker


def _publisher(
    learners: LearnerGroup, engines: EnginePool, is_served: bool
) -> Callable[[], WeightsRef]:
    latest, weight_sync = WeightsRef(-1), engines.weight_sync() if is_served else None

    def new_weights() -> WeightsRef:
        if not weight_sync:
            return WeightsRef(learners.version, *learners.ask("share_weights"))
        try:
            run_to_end(
                weight_sync.serve(weight_sync.saved(partial(learners.ask, "save_pretrained")))
            )
        except Outage as error:
            raise ParlError(f"the server did not take the new weights: {error}") from None
        return WeightsRef(learners.version, name=weight_sync.server.weights_name)

    def publish() -> WeightsRef:
        nonlocal latest
        latest = latest if latest.version == learners.version else new_weights()
        return latest

    return publish


def _for_actors(run: TrainingRun, stack: ExitStack) -> TrainingRun:
    """With a path that holds anywhere, one ledger, and each worker's share of the endpoints."""
    settings, endpoints = run.settings, run.settings.endpoints
    share = max(endpoints.concurrency // settings.cluster.workers, 1)
    changes = {"endpoints": endpoints.model_copy(update={"concurrency": share})}
    folder = RunFolder(run.out.path.resolve())
    spending = run.spending.resolve()
    the_drivers = [
        *settings.reward.own_terms,
        *settings.train.algorithms,
        *settings.track.callbacks,
    ]
    given = {name: own for name, own in run.given.items() if name not in the_drivers}
    run = replace(run, folder=folder, settings=settings.model_copy(update=changes), given=given)
    if not (settings.tool or settings.has_prices):
        return run
    ledger = RayActor.start("ledger", cpus=0, gpus=0)
    stack.callback(ledger.stop)
    run_to_end(ledger.build(Ledger, settings.spending.cap, spending))
    accounts = replace(run.accounts, ledger=cast(Ledger, RemoteLedger(ledger)))
    return replace(run, run_accounts=accounts)


def _workers_hold_a_model(settings: Settings) -> bool:
    has_frozen = not (settings.subagent.shares_policy or settings.cluster.subagent_workers)
    is_local = not all(a.endpoint or shares_server(a, settings) for a in settings.frozen_agents)
    return settings.sampler.server == "local" or (has_frozen and is_local)


def _checked(make: Callable[..., Any], run: TrainingRun, *args: Any) -> Any:
    if not run.out.exists:
        raise ParlError(f"a node cannot see {run.out.path}; put --out on shared storage")
    return make(run, *args)


def _new_learner(run: TrainingRun) -> Any:
    from parl.train.cluster.ddp import DDPLearner
    from parl.train.cluster.fsdp import FSDPLearner

    kind = FSDPLearner if run.settings.cluster.sharded else DDPLearner
    return kind.of_run(run.settings, EnginePool.of(run))
