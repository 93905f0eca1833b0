"""RL for the reader's orchestrator, on columns of many collections, with its workers frozen.

python examples/train_reader.py DATA --out RUN [--set KEY=VALUE]

DATA is as for train_span_reader.py, whose lessons are the documents. A second call resumes.
"""

import argparse
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from random import Random

from span_lessons import Lesson, Lessons

from parl import Episode, SwarmAlgorithm, Task
from parl.adapt.family import NEARNESS, column_task, with_columns
from parl.adapt.rehearsal import rehearsed
from parl.adapt.running import RECIPE
from parl.adapt.search import Wording
from parl.chat.token_chat import encoded
from parl.config.context import plan_run
from parl.config.recipes import typed_overrides
from parl.config.start import keep_starter
from parl.display.progress import watching
from parl.method.reward import Reward
from parl.rollout.assembly import orchestrator_tools
from parl.rollout.family import family_of
from parl.train.algorithm import Credit, Setup, local_policy
from parl.train.loop import reinforce
from parl.train.resuming import holding

LESSONS, ROWS = 60_000, 6
NOUNS = ["name", "item", "entry", "subject", "document", "record"]
# So many other passages come first in every fourth column's documents, which then need a search.
PADDING = 14
SETTINGS = {
    "reward.parallel_weight": 0.1,
    "reward.finish_weight": 0.1,
    "reward.seconds_weight": 0.3,
    "reward.own_terms": [f"{__file__}:nearness", f"{__file__}:unplanned"],
    "budget.turn_tokens": 96,
    "train.algorithms": f"{__file__}:Rehearsing",
    "train.updates": 40,
    "train.tasks": 6,
    "train.group_size": 8,
    "train.temperature": 1.3,
    "train.learning_rate": 1e-3,
    "train.validate_every": 40,
}


def nearness(episode: Episode) -> float:
    return episode.parts.get(NEARNESS, 0.0)


def unplanned(episode: Episode) -> float:
    """A sheet's column that the plan leaves out is read as the plain loop reads it. RL soon finds
    that out, and would then plan no columns for other requests either."""
    jobs = [job for call in episode.orchestrator.calls for job in call.arguments.get("columns", ())]
    return -float([job["name"] for job in jobs] != [episode.kind])


class Rehearsing(SwarmAlgorithm):
    """GRPO, and with each group a demonstration of another request, which has its best job."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        local_policy(setup).train_only_top(0.5)
        self._tools = orchestrator_tools(self.settings, setup.family)

    def credit(
        self, task: Task, rewards: Sequence[Reward], advantages: Sequence[float]
    ) -> list[Credit]:
        best, family = max(rewards, key=lambda reward: reward.total).episode, self.setup.family
        learned = {task.kind: wording} if (wording := Wording.of(best)) else {}
        shown = rehearsed(family.system_prompt, learned, Random(task.id))
        replay = Credit(encoded(shown, self._tools, local_policy(self.setup).codec), 0.3)
        return [*super().credit(task, rewards, advantages), replay]


def write_columns(data: Path, corpus: Path) -> tuple[list[Task], list[Task]]:
    """Those to train on, and those whose headings are held out."""
    rng, by_heading = Random(0), defaultdict[str, dict[str, Lesson]](dict)
    lessons = list(islice(Lessons(data, seed=1), LESSONS))
    for lesson in lessons:
        if not lesson.job.question and lesson.subject and "/" not in lesson.subject:
            by_heading[lesson.job.name][lesson.subject] = lesson
    others = [lesson.passage for lesson in lessons if lesson.job.question]
    corpus.mkdir(parents=True, exist_ok=True)
    splits: tuple[list[Task], list[Task]] = [], []
    for number, (heading, found) in enumerate(by_heading.items()):
        rows = list(found.values())[:ROWS]
        if len(rows) < ROWS or sum(bool(row.answer) for row in rows) < 2:
            continue
        cells = {}
        for row in rows:
            cells[name := f"{row.subject[:80]} ({number})"] = row.answer
            text = [f"# {name}", *rng.sample(others, PADDING * (number % 4 == 0)), row.passage]
            (corpus / f"{number}-{len(cells)}.md").write_text("\n\n".join(text), encoding="utf-8")
        task = column_task("column", rng.choice(NOUNS), heading, cells)
        splits[zlib.crc32(heading.encode()) % 10 == 0].append(task)
    return splits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    corpus = Path(f"{options.out}-corpus")
    splits = write_columns(options.data, corpus)
    print(f"{len(splits[0])} columns to train on, and {len(splits[1])} held out")
    settings = SETTINGS | {"tools.corpus": str(corpus)} | typed_overrides(options.set)
    run = plan_run("train", str(RECIPE), settings, options.out, resume=True)
    family = with_columns(family_of(run, with_tasks=False), *splits)
    with watching() as observe, holding(run, "train"):
        keep_starter(run.settings, run.out)
        reinforce(run, family, observe)


if __name__ == "__main__":
    main()
