"""How often the reader's right cells cite a passage with their value, and wrong ones are marked.

    python benchmarks/sources.py DATA --out DIR [--json]

DATA is what examples/prepare_reader.py wrote. A citation is checked against the document's text.
Under a misnamed heading, cells are taken in the gold columns' order. `not found` cites nothing.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from reader import Bench, first, saved
from report import show

from parl.cells import Cell, Support
from parl.corpus.documents import read_documents
from parl.episode import Episode
from parl.tasks.family import Task
from parl.tasks.scoring import Table, default_score
from parl.tasks.scoring.cells import Rule, canonical, normalise
from parl.tasks.scoring.markdown import heading_key, written_table
from parl.tasks.support import cells_of

COUNTS = {"wide": 15, "narrow": 60, "chain": 15, "revealed": 15}


def judged(task: Task, episode: Episode) -> Iterator[tuple[Cell, bool, bool]]:
    """Each cell that gives a value, whether it is right, and whether its row is absent."""
    cells = [it for it in cells_of(episode.orchestrator) if it.support is not Support.EMPTY]
    table = written_table(episode.orchestrator.answer or "")
    if not isinstance(gold := task.answer, Table):
        yield from ((it, default_score(task, it.value) == 1, gold == "not found") for it in cells)
        return
    key, *columns = gold.columns
    rows = {canonical(row[key]): row for row in gold.rows}
    names = dict(zip(map(heading_key, table.columns[1:] if table else ()), columns, strict=False))
    names |= {heading_key(column): column for column in columns}
    for cell in cells:
        true = rows.get(canonical(cell.row), {}).get(names.get(heading_key(cell.column)), "")
        yield cell, Rule().accepts(cell.value, true), true == "not found"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    bench, counts = Bench(given.data, "builtin:reader", given.out, None), Counter[str]()
    texts = {it.id: normalise(it.text) for it in read_documents(given.data / "corpus")}
    for kind, count in COUNTS.items():
        tasks = {task.id: task for task in first(bench.test, kind, count)}
        bench.run(f"{kind}-sources", bench.policies["trained"], list(tasks.values()))
        for episode in saved(given.out / f"{kind}-sources.jsonl"):
            for cell, is_right, is_absent in judged(tasks[episode.task_id], episode):
                groups = ["right"] if is_right else ["wrong", *["absent"] * is_absent]
                counts.update(groups + [f"{it}_marked" for it in groups if cell.is_marked])
                if is_right and (source := cell.source):
                    value, passage = normalise(cell.value), normalise(source.passage)
                    counts["right_cited"] += value in passage and value in texts[source.document]
    show(dict(sorted(counts.items())), given.json)


if __name__ == "__main__":
    main()
