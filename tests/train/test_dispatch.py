"""How requests reach workers, with doubles in place of Ray's actors."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parl import ParlError, Task
from parl.config.recipes import load_settings
from parl.episode import Episode, StopReason, Transcript
from parl.models.sequences import TokenSequence
from parl.rollout.groups import RolloutRequest
from parl.swarm.event_loop import run_to_end
from parl.train.cluster.actors import Died
from parl.train.cluster.dispatch import ClusterSampler
from parl.train.cluster.learner_group import even_shares
from parl.train.cluster.weights import WeightsRef


class FakeWorker:
    """It waits while `is_held`, and dies on the task `fatal`."""

    stop_reason = None

    def __init__(self, name="w", fatal=None, is_held=lambda request: False):
        self.name, self.fatal, self.is_held = name, fatal, is_held
        self.started, self.is_dead = [], False

    async def call(self, method, request, release):
        self.started.append(request.task.id)
        self.is_dead |= request.task.id == self.fatal
        await asyncio.sleep(0)
        while self.is_held(request):
            await asyncio.sleep(0)
        if self.is_dead:
            raise Died("gone")
        turns = Transcript("main", "", "", stop_reason=self.stop_reason, error="no key")
        return [Episode(request.task.id, "kind", turns)]

    def stop(self):
        self.is_dead = True


def sampler(workers, episodes_each=100, replacement=None):
    async def replace(name):
        if not replacement:
            raise ParlError("the cluster is full")
        return replacement()

    return ClusterSampler(workers, episodes_each, lambda: WeightsRef(0), replace)


def requests(ids):
    return [RolloutRequest(Task(id, "?", "!"), seeds=[1, 2], update=1, trains=True) for id in ids]


def finished(completed):
    pairs = sorted((at, group[0].task_id) for done in completed for at, group in done.items())
    return "".join(id for _, id in pairs)


def test_groups_come_as_they_finish():
    held = {"a"}
    completed = sampler([FakeWorker(is_held=lambda request: request.task.id in held)]).start(
        requests("ab")
    )
    assert finished([next(completed)]) == "b"
    held.clear()
    assert finished(completed) == "a"


def test_a_slow_worker_keeps_no_backlog():
    quick = FakeWorker()
    slow = FakeWorker(is_held=lambda request: len(quick.started) < 8)
    assert finished(sampler([slow, quick], episodes_each=2).start(requests("0123456789")))
    assert slow.started == ["0", "2"]  # a group under way, and one ready to follow


def test_a_dead_workers_groups_run_again_even_if_it_cannot_be_replaced(caplog):
    doomed, other = FakeWorker("w1", fatal="c"), FakeWorker("w2")
    assert finished(sampler([doomed, other]).start(requests("abcd"))) == "abcd"
    assert sorted(other.started) == list("abcd")
    assert "w1 could not be replaced: the cluster is full" in caplog.text


def test_the_only_worker_is_waited_for_if_it_can_be_replaced():
    lone = sampler([FakeWorker(fatal="a")], replacement=FakeWorker)
    assert finished(lone.start(requests("ab"))) == "ab"
    with pytest.raises(ParlError, match="no rollout worker is left"):
        finished(sampler([FakeWorker(fatal="a")]).start(requests("ab")))


def test_a_task_that_kills_every_worker_is_named():
    poisoned = sampler([FakeWorker(fatal="e")], replacement=lambda: FakeWorker(fatal="e"))
    with pytest.raises(ParlError, match="3 workers died while they ran task e"):
        finished(poisoned.start(requests("abcdefgh")))
    run_to_end(poisoned.close())


def test_a_worker_that_lives_but_loses_every_group_stops_the_run():
    broken = FakeWorker("w2")
    broken.stop_reason = StopReason.OUTAGE
    with pytest.raises(ParlError, match="w2 lost 8 groups in a row: no key"):
        finished(sampler([FakeWorker("w1"), broken]).start(requests("x" * 16)))


@given(st.lists(st.integers(1, 50), max_size=30), st.integers(1, 8))
def test_learners_shares_are_even_and_keep_the_order(lengths, count):
    sequences = [TokenSequence([at] * length, [], []) for at, length in enumerate(lengths)]
    shares = even_shares(sequences, count)
    assert [sequence for share in shares for sequence in share] == sequences
    sizes = [sum(len(sequence.ids) for sequence in share) for share in shares]
    assert max(sizes) <= sum(lengths) / count + max(lengths, default=0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("cluster.workers=0 cluster.learners=2", "set workers to 1 or more"),
        ("cluster.learners=2 cluster.gpus=0.5", "a whole GPU each"),
        ("cluster.sharded=true model.lora_rank=4", "set model.lora_rank=0"),
        ("cluster.subagent_workers=1 subagent.shares_policy=true", "no model to load"),
        (
            "cluster.staleness=1 sampler.server=sglang sampler.endpoint=http://a",
            "set model.lora_rank",
        ),
    ],
)
def test_settings_that_cannot_work_together_are_refused(changes, cause):
    with pytest.raises(ParlError, match=cause):
        load_settings("geo", ["cluster.workers=1", *changes.split()])
