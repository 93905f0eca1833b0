"""Expert iteration (Anthony et al., 2017): search for each column's job, and learn the best.

A small model seldom samples a good question by chance. So beside its own sample, a group has the
best job so far, and jobs worded in hindsight from the examples.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from statistics import fmean

from parl.adapt.family import NEARNESS, noun_of, wanted_of
from parl.adapt.hindsight import options_for
from parl.adapt.outcome import plain_episodes
from parl.adapt.rehearsal import rehearsed
from parl.adapt.search import Search, Wording
from parl.chat.token_chat import EncodedChat, encoded
from parl.config.settings import Settings
from parl.episode import Episode
from parl.method.reward import Reward
from parl.rollout.assembly import orchestrator_tools
from parl.rollout.forking import with_engine
from parl.rollout.groups import Group, RolloutRequest, RunEpisode, with_budget
from parl.swarm.call_format import write_call
from parl.swarm.event_loop import gather
from parl.swarm.loop import AgentLoop
from parl.swarm.scripted import ScriptedEngine, Turns
from parl.swarm.seeds import derive_seed
from parl.swarm.settings import FILL_TABLE
from parl.tables.plain import job_of
from parl.tables.plan import Plan
from parl.tables.remembering import Findings
from parl.tables.tool import LEFT_OUT, FillTable
from parl.tasks.family import Task
from parl.train.algorithm import Credit, Setup, SwarmAlgorithm, check_one_process, local_policy

_EXPLORING = 1 / 6  # of the updates; the rest are left for learning what was found
_TURN_TOKENS = 160  # a longer plan for one column is rambling
# Enough to hold a few sentences. Training the layers below wears the planning of other requests.
_TRAINED_LAYERS = 0.2
_REHEARSALS = 2  # for each column, in each update


class GuidedByExamples(SwarmAlgorithm):
    samples, new_wordings = 1, 4  # for each column, in each update that explores

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        collection, [tasks] = setup.family.collection, setup.family.task_sets
        assert collection
        self._options = {}
        for task in tasks:
            left_out = task.fields[LEFT_OUT]
            examples = [
                (row, wanted)
                for name, wanted in wanted_of(task).items()
                if (row := collection.match(name, True, left_out).row)
            ]
            self._options[task.kind] = options_for(job_of(task.kind).name, examples)
        if self.settings.model.lora_rank:
            local_policy(setup).train_only_top(_TRAINED_LAYERS)
        self._findings = Findings()
        self._tools = orchestrator_tools(self.settings, setup.family)
        self._rng = Random()

    @classmethod
    def check(cls, settings: Settings) -> None:
        check_one_process(settings, "examples")

    def requests(self, tasks: Sequence[Task], seed: int, update: int) -> list[RolloutRequest]:
        self._rng.seed(derive_seed(seed, "rehearsal"))
        samples, count = (self.samples, self.new_wordings) if self._explores(update) else (0, 0)
        requests = []
        for request in super().requests(tasks, seed, update):
            search = self._search(request.task.kind)
            guides = [*filter(None, [search.best]), *search.untried(count)]
            sample = partial(self._sample, request.task, samples, guides)
            requests.append(replace(request, sample=sample).changing(self._remembering))
        return requests

    def rewards(self, group: Group, progress: float, update: int) -> list[Reward]:
        """With how near the cells came, which tells apart jobs that get as many right."""
        rewards = [
            replace(
                reward,
                terms=reward.terms | {NEARNESS: reward.episode.parts.get(NEARNESS, 0.0)},
                weights={**reward.weights, NEARNESS: 1.0},
            )
            for reward in super().rewards(group, progress, update)
        ]
        for reward in rewards:
            if wording := Wording.of(reward.episode):
                self._search(group.task.kind).note(wording, reward.total)
        return rewards

    def advantages(self, rewards: Sequence[Reward]) -> list[float]:
        """Only the best job is taught. A sample that beats it takes its place next time."""
        guides = (reward for reward in rewards if not _is_sampled(reward.episode))
        best = max(guides, key=lambda reward: reward.total, default=None)
        return [float(reward is best) for reward in rewards]

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        """With requests of other kinds, which keep its skills and carry the jobs over to them."""
        taught = [
            credit for credit in super().credit(task, rewards, advantages) if credit.advantage
        ]
        learned = {
            job_of(heading).name: best
            for heading in self._options
            if (best := self._search(heading).best)
        }
        codec, prompt = local_policy(self.setup).codec, self.setup.family.system_prompt
        shown = (rehearsed(prompt, learned, self._rng) for _ in range(_REHEARSALS))
        return taught + [Credit(encoded(top, self._tools, codec), 1.0) for top in shown]

    def after_update(self, groups: Sequence[Group]) -> dict[str, float]:
        scores = (max(episode.score or 0 for episode in group) for group in groups)
        best = (max(self._search(heading).rewards.values(), default=0) for heading in self._options)
        return {"score": fmean(scores), "best_reward": fmean(best)}

    def improves(self, score: float, start_score: float) -> bool:
        """On the start, and not behind the plain loop, which a fill would otherwise use."""
        episodes = plain_episodes(self.settings, self.setup.family, self.setup.engines)
        return score > start_score and score >= fmean(e.score or 0 for e in episodes)

    def _explores(self, update: int) -> bool:
        return update <= math.ceil(_EXPLORING * self.settings.train.updates)

    def _search(self, heading: str) -> Search:
        return Search(self._options[heading], self.state.setdefault(f"wordings of {heading}", {}))

    def _remembering(self, swarm: AgentLoop) -> AgentLoop:
        tools = [
            tool.remembering(self._findings) if isinstance(tool, FillTable) else tool
            for tool in swarm.orchestrator.tools
        ]
        return replace(swarm, orchestrator=replace(swarm.orchestrator, tools=tools))

    async def _sample(
        self,
        task: Task,
        samples: int,
        guides: list[Wording],
        swarm: AgentLoop,
        seeds: Sequence[int],
        run: RunEpisode,
    ) -> list[Episode]:
        own = await gather(
            run(with_budget(swarm, turn_tokens=_TURN_TOKENS), seed) for seed in seeds[:samples]
        )
        codec = local_policy(self.setup).codec
        engines = (
            EncodedChat(ScriptedEngine(partial(_write, task, each)), codec) for each in guides
        )
        return own + await gather(run(with_engine(swarm, engine), seeds[0]) for engine in engines)


def _write(task: Task, wording: Wording, prompt: str) -> Turns:
    plan = Plan(key=noun_of(task), rows="all", columns=[wording.job(job_of(task.kind).name)])
    yield write_call(FILL_TABLE, **plan.model_dump(exclude_defaults=True))


def _is_sampled(episode: Episode) -> bool:
    return any(turn.logprobs for turn in episode.orchestrator.turns)
