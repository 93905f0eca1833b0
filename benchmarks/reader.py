"""The reader against the strongest single agent, on what examples/prepare_reader.py wrote.

    python benchmarks/reader.py DATA --out DIR [--hotpotqa DIR] [--run RUN] [PART]...

Episodes are saved as they end, so a second call goes on where the first stopped, and
reader_report.py prints the figures. Run nothing beside the part `clock`.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random

from parl.config.context import find_run
from parl.corpus.documents import read_documents
from parl.corpus.words import words_of
from parl.engines.chat.token_chat import TokenChat
from parl.episode import Episode, Transcript, Turn
from parl.evaluation.held_out import run_episodes
from parl.evaluation.policies import policies_of
from parl.rollout.engine_pool import EnginePool
from parl.rollout.family import family_of
from parl.rollout.runner import RolloutRunner
from parl.swarm.engine import Completion, Sampling, TokenEngine
from parl.swarm.loop import AgentLoop, Role
from parl.swarm.notebook import Waves
from parl.swarm.tools import Tool
from parl.tasks.assembly import load_family
from parl.tasks.family import Task
from parl.tasks.making.facts import read_facts
from parl.tasks.making.questions import Questions
from parl.tasks.scoring import Table
from parl.tasks.task_files import read_tasks

# The first so many tasks of each kind in the test file.
COUNTS = {"wide": 30, "narrow": 60, "chain": 30, "revealed": 30, "story": 30}
MIX = ("wide", "narrow", "chain", "revealed")
SIDES = ("trained", "single")
WAVES, WAVE_TASKS = (2, 4, 8), 4
WIDTHS, WIDTH_TASKS = (1, 3, 10, 30, 100), 2
MOST_TEST_ROWS = 40  # past this, rows are countries of any split
HOTPOTQA_TASKS = 30

Replies = dict[tuple[int, ...], Completion]


def first(tasks: Sequence[Task], kind: str, count: int = 0) -> list[Task]:
    own = [task for task in tasks if task.kind == kind]
    if kind == "story":  # which the file has story by story
        Random(0).shuffle(own)
    return own[: count or COUNTS[kind]]


def saved(path: Path) -> list[Episode]:
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    return list(map(Episode.from_json, lines))


@dataclass(frozen=True)
class Remembering:
    """The start model's engine, which need not write again what it has written in another part."""

    engine: TokenEngine
    replies: Replies
    opening: tuple[int, ...] = ()  # which the turn is made to begin with

    @property
    def context_length(self) -> int:
        return self.engine.context_length

    async def complete(
        self, prompt_ids: Sequence[int], stop_ids: frozenset[int], sampling: Sampling
    ) -> Completion:
        known, opening = self.replies.get(tuple(prompt_ids)), list(self.opening)
        if known and known.token_ids[: len(opening)] == opening:
            return known
        rest = await self.engine.complete([*prompt_ids, *opening], stop_ids, sampling)
        return Completion(opening + rest.token_ids, [0.0] * len(opening) + rest.logprobs, 0)


@dataclass(frozen=True)
class Forced:
    """The start, with the tool's name written for it in the turn where it would choose."""

    chat: TokenChat
    tasks: dict[str, Task]
    delegates: bool

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        task, chat = self.tasks[transcript.prompt], self.chat
        if len(transcript.turns) == ("first_query" in task.fields):
            alone = "call_each" if isinstance(task.answer, Table) else "search"
            ids = chat.codec.encode_turn(f"<call>{'assign_each' if self.delegates else alone}")
            chat = replace(chat, engine=replace(chat.engine, opening=tuple(ids[:-1])))
        return await chat.next_turn(transcript, tools, sampling)


class Bench:
    sides: Sequence[str] = SIDES
    mix: Sequence[str] = MIX

    def __init__(self, data: Path, run: str, out: Path, hotpotqa: Path | None) -> None:
        self.data, self.out, self.hotpotqa_data = data, out, hotpotqa
        self.run_context = find_run(run, None, {"tools.corpus": str(data / "corpus")})
        self.engines = EnginePool.of(self.run_context)
        self.test = read_tasks(data / "tasks/test.jsonl")

    @cached_property
    def runner(self) -> RolloutRunner:
        run, family = self.run_context, family_of(self.run_context, with_tasks=False)
        return RolloutRunner.of(run.settings, family, run.subagent, self.engines.frozen)

    @cached_property
    def policies(self) -> dict[str, Callable[[], AgentLoop]]:
        return dict(policies_of(self.run_context, self.runner, self.engines, temperature=0))

    def run(
        self,
        name: str,
        swarm: Callable[[], AgentLoop],
        tasks: list[Task],
        runner: RolloutRunner | None = None,
    ) -> None:
        path = self.out / f"{name}.jsonl"
        done = {episode.task_id for episode in saved(path)}

        def keep(episode: Episode) -> None:
            with path.open("a", encoding="utf-8") as file:
                file.write(episode.to_json() + "\n")

        if tasks := [task for task in tasks if task.id not in done]:
            run_episodes(runner or self.runner, swarm, tasks, 0, keep)
            print(name, len(done) + len(tasks), flush=True)

    def waves(self) -> None:
        """On validation tables, for choosing `single.wave`."""
        tasks = first(read_tasks(self.data / "tasks/validation.jsonl"), "wide", WAVE_TASKS)
        for size in WAVES:

            def single(size: int = size) -> AgentLoop:
                swarm, kept = self.policies["single"](), self.run_context.settings.single.kept_turns
                role = replace(swarm.orchestrator, waves=Waves(size, kept))
                return replace(swarm, orchestrator=role)

            self.run(f"wave-{size}", single, tasks)

    def clock(self) -> None:
        """The wide tables. The sides take turns, so that a change in load meets both."""
        settings = self.runner.settings
        alone = settings.eval.model_copy(update={"one_at_a_time": True})
        runner = replace(self.runner, settings=settings.model_copy(update={"eval": alone}))
        for side in SIDES:  # so that no question pays for loading a model
            run_episodes(
                runner, self.policies[side], first(self.test, "narrow", 1), 0, lambda _: None
            )
        for task in first(self.test, "wide"):
            for side in SIDES:
                self.run(f"wide-{side}", self.policies[side], [task], runner)

    def kinds(self) -> None:
        for kind in (kind for kind in COUNTS if kind != "wide"):
            for side in self.sides:
                self.run(f"{kind}-{side}", self.policies[side], first(self.test, kind))

    def starts(self) -> None:
        """The model before RL: as it chooses, and made to delegate always or never."""
        for kind in self.mix:
            tasks = first(self.test, kind)
            for policy in ("start", "always", "never"):
                self.run(f"{kind}-{policy}", lambda p=policy, k=kind: self._start(p, k), tasks)

    def _start(self, policy: str, kind: str) -> AgentLoop:
        replies: Replies = {}
        for source in ("trained", "start", "always"):
            for top in (
                episode.orchestrator for episode in saved(self.out / f"{kind}-{source}.jsonl")
            ):
                for agent in [*top.subagents, *[top] * (source == "start")]:
                    replies |= _replies_of(agent)

        def remembering(role: Role) -> Role:
            chat = replace(role.engine, engine=Remembering(role.engine.engine, replies))
            return replace(role, engine=chat)

        swarm = self.policies["start"]()
        top = remembering(swarm.orchestrator)
        if policy != "start":
            tasks = {task.question: task for task in self.test}
            top = replace(top, engine=Forced(top.engine, tasks, policy == "always"))
        return replace(swarm, orchestrator=top, subagent=remembering(swarm.subagent))

    def widths(self) -> None:
        documents = read_documents(self.data / "corpus")
        facts = read_facts(self.data / "facts.csv", documents)
        words = {word for it in documents for word in words_of(f"{it.title} {it.text}")}
        anywhere = replace(facts, entity_splits=dict.fromkeys(facts.values, "test"))
        few, many = (Questions(own, "test", words) for own in (facts, anywhere))
        rows = []
        for width in WIDTHS:
            rng, questions = Random(width), few if width <= MOST_TEST_ROWS else many
            drawn = filter(None, (questions.table(rng, width, columns=1) for _ in range(100)))
            rows += [next(drawn) | {"id": f"{width}-{n}"} for n in range(WIDTH_TASKS)]
        for side in self.sides:
            self.run(f"widths-{side}", self.policies[side], read_tasks(rows))

    def hotpotqa(self) -> None:
        if not (folder := self.hotpotqa_data):
            return
        settings = self.run_context.settings
        tools = settings.tools.model_copy(update={"corpus": str(folder / "corpus.jsonl")})
        runner = replace(self.runner, family=load_family("", settings.tasks, tools, {}))
        policies = policies_of(self.run_context, runner, self.engines, temperature=0)
        tasks = read_tasks(folder / "dev.jsonl")
        for kind in ("comparison", "bridge"):
            for side in self.sides:
                self.run(
                    f"{kind}-{side}", policies[side], first(tasks, kind, HOTPOTQA_TASKS), runner
                )


def _replies_of(agent: Transcript) -> Replies:
    replies: Replies = {}
    for turns in agent.stretches:
        ids: list[int] = []
        for turn in turns:
            ids += turn.context_ids
            replies[tuple(ids)] = Completion(turn.sampled_ids, turn.logprobs or [], 0)
            ids += turn.sampled_ids
    return replies


def main() -> None:
    parts = ["waves", "clock", "kinds", "starts", "widths", "hotpotqa"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(parts)}")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--run", default="builtin:reader")
    parser.add_argument("--hotpotqa", type=Path, help="a folder with dev.jsonl and corpus.jsonl")
    parser.add_argument("--side", choices=SIDES, help="only this one, for a process on each core")
    parser.add_argument("--kind", choices=MIX, action="append", help="the same, for `starts`")
    given = parser.parse_intermixed_args()
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    given.out.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.data, given.run, given.out, given.hotpotqa)
    bench.sides = [given.side] if given.side else SIDES
    bench.mix = given.kind or MIX
    for part in given.parts or parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
