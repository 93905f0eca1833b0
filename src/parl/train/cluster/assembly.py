"""Starting a run's actors, and stopping them. The driver itself holds no model."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from parl.errors import ParlError
from parl.remote import client
from parl.runs.folder import RunFolder
from parl.spending.ledger import Ledger
from parl.swarm.engine import Outage
from parl.swarm.event_loop import run_to_end, together
from parl.train.cluster.actors import Actor
from parl.train.cluster.dispatch import ClusterSampler
from parl.train.cluster.ledger import RemoteLedger
from parl.train.cluster.pool import Pool, PoolMember
from parl.train.cluster.team import Team
from parl.train.cluster.weights import Release
from parl.train.cluster.worker import Worker
from parl.train.players import Players
from parl.train.recipe import Plan
from parl.train.settings import Settings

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
def on_cluster(plan: Plan, players: Players) -> Iterator[tuple[Team, ClusterSampler]]:
    settings, cluster = plan.settings, plan.settings.cluster
    is_served = settings.sampler.server != "local"
    if not cluster.gpus and torch.cuda.device_count() > 1:
        logging.getLogger("parl").warning("all processes share one GPU: set cluster.gpus")
    with ExitStack() as stack:
        crew = _Crew(_for_actors(plan, stack), stack)
        run_to_end(crew.build(is_served))
        team = Team(crew.learners)
        publish = _publisher(team, players, is_served)
        sampler = ClusterSampler(
            crew.workers, settings.sampler.max_sequences, publish, crew.new_worker
        )
        stack.callback(lambda: run_to_end(sampler.close()))
        yield team, sampler


class _Crew:
    """All are placed before any loads a model, so that a cluster too small is refused at once."""

    def __init__(self, plan: Plan, stack: ExitStack) -> None:
        self._plan, self._stack, cluster = plan, stack, plan.settings.cluster
        self._meeting_place = plan.folder.path / _MEETING_PLACE
        self._meeting_place.unlink(missing_ok=True)
        stack.callback(self._meeting_place.unlink, missing_ok=True)
        self._worker_gpus = cluster.gpus if _workers_hold_a_model(plan.settings) else 0
        self.learners = self._start_all("learner", cluster.learners, cluster.gpus)
        self._members = self._start_all("sub-agent worker", cluster.subagent_workers, cluster.gpus)
        self.workers = self._start_all("rollout worker", cluster.workers, self._worker_gpus)

    async def build(self, is_served: bool) -> None:
        bare = replace(self._plan, given={})  # only the workers need the user's tasks and functions
        building = [member.build(_checked, PoolMember, bare) for member in self._members]
        await together(
            [*building, *(self._build_learner(bare, r) for r in range(len(self.learners)))]
        )
        described = await self._members[0].call("describe") if self._members else []
        self._pools = [Pool(list(self._members), *model) for model in described]
        self._served = await self.learners[0].call("describe") if is_served else None
        await together(map(self._build_worker, self.workers))

    async def new_worker(self, name: str) -> Actor:
        starting = asyncio.create_task(asyncio.to_thread(self._start, name, self._worker_gpus))
        try:
            return await self._build_worker(await asyncio.shield(starting))
        except BaseException:
            with suppress(ParlError):  # a thread cannot be cancelled, so it is waited for
                (await starting).stop()
            raise

    def _start(self, name: str, gpus: float) -> Actor:
        actor = Actor.start(name, self._plan.settings.cluster.cpus, gpus)
        self._stack.callback(actor.stop)
        return actor

    def _start_all(self, role: str, count: int, gpus: float) -> list[Actor]:
        return [self._start(f"{role} {number + 1}", gpus) for number in range(count)]

    async def _build_learner(self, plan: Plan, rank: int) -> None:
        await self.learners[rank].build(_checked, _new_learner, plan)
        await self.learners[rank].call("join", rank, len(self.learners), self._meeting_place)

    async def _build_worker(self, worker: Actor) -> Actor:
        await worker.build(_checked, Worker, self._plan, self._pools, self._served)
        return worker


def _publisher(team: Team, players: Players, is_served: bool) -> Callable[[], Release]:
    latest, handover = Release(-1), players.handover() if is_served else None

    def new_release() -> Release:
        if not handover:
            return Release(team.version, *team.ask("share_weights"))
        try:
            run_to_end(handover.serve(handover.saved(partial(team.ask, "save_pretrained"))))
        except Outage as error:
            raise ParlError(f"the server did not take the new weights: {error}") from None
        return Release(team.version, adapter=handover.server.adapter)

    def publish() -> Release:
        nonlocal latest
        latest = latest if latest.version == team.version else new_release()
        return latest

    return publish


def _for_actors(plan: Plan, stack: ExitStack) -> Plan:
    """With a path that holds anywhere, one ledger, and each worker's share of the endpoints."""
    settings, endpoints = plan.settings, plan.settings.endpoints
    share = max(endpoints.concurrency // settings.cluster.workers, 1)
    changes = {"endpoints": endpoints.model_copy(update={"concurrency": share})}
    folder = RunFolder(plan.folder.path.resolve())
    spending = plan.spending.resolve()
    the_drivers = [*settings.reward.own_terms, *settings.track.callbacks]
    given = {name: it for name, it in plan.given.items() if name not in the_drivers}
    plan = replace(plan, folder=folder, settings=settings.model_copy(update=changes), given=given)
    if not (settings.tool or settings.has_prices):
        return plan
    ledger = Actor.start("ledger", cpus=0, gpus=0)
    stack.callback(ledger.stop)
    run_to_end(ledger.build(Ledger, settings.spending.cap, spending))
    return replace(plan, accounts=replace(plan.accounts, ledger=RemoteLedger(ledger)))


def _workers_hold_a_model(settings: Settings) -> bool:
    has_frozen = not (settings.subagent.shares_policy or settings.cluster.subagent_workers)
    is_local = not all(agent.endpoint for agent in settings.subagents)
    return settings.sampler.server == "local" or (has_frozen and is_local)


def _checked(make: Callable[..., Any], plan: Plan, *args: Any) -> Any:
    if not plan.folder.exists:
        raise ParlError(f"a node cannot see {plan.folder.path}; put --out on shared storage")
    return make(plan, *args)


def _new_learner(plan: Plan) -> Any:
    from parl.train.cluster.replica import Replica
    from parl.train.cluster.shard import Shard

    kind = Shard if plan.settings.cluster.sharded else Replica
    return kind.of_run(plan.settings, Players.of(plan))
