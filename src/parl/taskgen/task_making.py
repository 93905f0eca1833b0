"""From a corpus to a folder of tasks, with the settings that train on them."""

import json
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from random import Random
from typing import Any

import tomli_w

from parl.config.recipes import read_recipe
from parl.config.settings import Settings
from parl.corpus.documents import Document, read_documents
from parl.corpus.tools import Corpus
from parl.errors import Halt, Outage, ParlError
from parl.files import atomic
from parl.files.spreadsheets import csv_bytes
from parl.rollout.engine_pool import EnginePool
from parl.rollout.observer import Observer
from parl.spending.accounts import Accounts
from parl.spending.cache import Cache
from parl.spending.ledger import Ledger
from parl.swarm.event_loop import run_to_end
from parl.taskgen.facts import Facts, harvested_facts, read_facts
from parl.taskgen.harvest import LEAST_SUBJECTS
from parl.taskgen.question_writing import QuestionWriter
from parl.taskgen.splits import Tasks, draw_tasks
from parl.tasks.family import SPLITS

RECIPE, SETTINGS_FILE, FACTS_FILE = "documents", "train.toml", "facts.csv"


@dataclass(frozen=True)
class MadeTasks:
    tasks: Tasks
    fields: Counter[str]  # how many entities have each
    outcomes: Counter[str]  # of the questions that a model wrote


def make_tasks(
    settings: Settings, table: Path | None, out: Path, written: int, observe: Observer
) -> MadeTasks:
    """Without a `table` of facts they are harvested. The teacher, if any, writes more questions.

    Its replies and their cost stay beside `out` until that is whole.
    """
    corpus, out = Path(settings.tools.corpus), out.resolve()
    if out.is_relative_to(corpus.resolve()):
        raise ParlError(f"{out} lies among the documents, where a search would find the answers")
    with atomic.sole_writer(out.with_name(f".{out.name}.lock"), out):
        if out.is_file() or any(out.glob("*")):
            raise ParlError(f"{out} is not empty; choose another --out")
        documents = read_documents(corpus, settings.tools.follow_links)
        replies = out.with_name(f"{out.name}.replies")
        facts = read_facts(table, documents) if table else harvested_facts(documents)
        tasks, outcomes = draw_tasks(facts, documents, settings.seed), Counter[str]()
        if settings.teacher.endpoint:
            outcomes = _add_written(settings, documents, tasks, written, replies, observe)
        for split in (split for split in SPLITS if not tasks[split]):
            raise ParlError(_why_none(split, table, corpus, outcomes))
        with atomic.new_directory(out) as folder:
            _write(folder, tasks, None if table else facts, settings)
        if settings.teacher.endpoint:
            shutil.rmtree(replies, ignore_errors=True)
    fields = Counter(field for known in facts.values.values() for field in known)
    return MadeTasks(tasks, fields, outcomes)


def _add_written(
    settings: Settings,
    documents: Sequence[Document],
    tasks: Tasks,
    count: int,
    replies: Path,
    observe: Observer,
) -> Counter[str]:
    tools, teacher = settings.tools, settings.teacher
    sizes = tools.search_results, tools.snippet_chars, tools.page_chars
    corpus = Corpus(Path(tools.corpus), *sizes, follow_links=tools.follow_links)
    accounts = Accounts(Ledger(settings.spending.cap, replies / "spending.json"), Cache(replies))
    with EnginePool(settings, None, accounts) as engines:
        writer = QuestionWriter(
            engines.frozen(teacher)(), teacher.model, accounts.cache, corpus.hits
        )

        def report(done: int, total: int) -> None:
            observe("writing questions", done, total, {})

        try:
            run_to_end(writer.write(documents, tasks, count, Random(settings.seed), report))
        except (Outage, Halt) as error:
            kept = f"The replies so far are in {replies}, and the same command goes on from them"
            raise ParlError(f"{error}. {kept}") from None
    return writer.outcomes


def _why_none(split: str, table: Path | None, corpus: Path, outcomes: Counter[str]) -> str:
    if table:
        return (
            f"{table} gives no {split} task: each split needs an entity of its own, "
            "with facts that stand in the documents"
        )
    if outcomes:
        fates = "; ".join(f"{count}: {fate}" for fate, count in outcomes.most_common())
        return f"there is no {split} task; raise --questions, or use a stronger model ({fates})"
    return (
        f"{corpus} has no labelled field or table column that {LEAST_SUBJECTS} subjects share; "
        "let a model write questions with --endpoint, or give a table of facts with --facts"
    )


def _write(folder: Path, tasks: Tasks, harvested: Facts | None, settings: Settings) -> None:
    for split, own in tasks.items():
        lines = (json.dumps(task, ensure_ascii=False) + "\n" for task in own)
        (folder / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")
    if harvested and harvested.values:
        rows = [[name, *fact] for name, known in harvested.values.items() for fact in known.items()]
        (folder / FACTS_FILE).write_bytes(csv_bytes([[harvested.noun, "field", "value"], *rows]))
    values = read_recipe(RECIPE) | {f"tasks.{split}": f"{split}.jsonl" for split in tasks}
    values["tools.corpus"] = settings.tools.corpus
    if settings.tools.follow_links:
        values["tools.follow_links"] = True
    kinds = {task["kind"] for task in tasks["train"]}
    values["train.kinds"] = [kind for kind in values["train.kinds"] if kind in kinds]
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *sections, name = key.split(".")
        reduce(lambda table, section: table.setdefault(section, {}), sections, tree)[name] = value
    (folder / SETTINGS_FILE).write_text(tomli_w.dumps(tree), encoding="utf-8")
