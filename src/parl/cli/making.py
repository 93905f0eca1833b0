"""The command `make-tasks`."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import AsJson, Corpus, app, echo_json
from parl.errors import ParlError


@app.command("make-tasks")
def make_tasks(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the three task files.")],
    facts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table: entities, then their fields.")
    ] = None,
    corpus: Corpus = None,
    seed: Annotated[int, typer.Option(help="Draws the questions.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Turn a table of known facts into questions about your documents."""
    from parl.files import atomic
    from parl.tasks.making import splits

    if not (facts and corpus):
        raise ParlError("give --facts FILE, and the documents that state them with --corpus PATH")
    out = out.resolve()
    with atomic.sole_writer(out.with_name(f".{out.name}.lock"), out):
        if out.is_file() or any(out.glob("*")):
            raise ParlError(f"{out} is not empty; choose another --out")
        made = splits.make_tasks(facts, corpus, seed)
        with atomic.new_directory(out) as folder:
            for split, tasks in made.items():
                lines = (json.dumps(task, ensure_ascii=False) + "\n" for task in tasks)
                (folder / f"{split}.jsonl").write_text("".join(lines), encoding="utf-8")
    counts = {split: Counter(task["kind"] for task in tasks) for split, tasks in made.items()}
    if as_json:
        echo_json(counts)
        return
    for split, kinds in counts.items():
        by_kind = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        typer.echo(f"{out / split}.jsonl: {by_kind}")
