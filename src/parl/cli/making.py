"""The command `make-tasks`."""

from collections import Counter
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated

import typer

from parl.cli.app import AsJson, Corpus, Endpoint, Overrides, ServedModel, app, echo_json
from parl.display.progress import interruptible, watching
from parl.display.text import printable
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.taskgen.task_making import MadeTasks

_SHOWN_FIELDS, _SHOWN_OF_A_KIND, _SHOWN_CHARACTERS = 12, 3, 200


@app.command("make-tasks")
def make_tasks(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the task files.")],
    corpus: Corpus = None,
    facts: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Entities and their fields. By default, harvested."),
    ] = None,
    endpoint: Endpoint = None,
    model: ServedModel = None,
    questions: Annotated[
        int,
        typer.Option(
            min=1, max=100_000, help="The passages, and paraphrases, that the model tries."
        ),
    ] = 300,
    seed: Annotated[int, typer.Option(min=0, help="Draws the questions.")] = 0,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Write questions about your documents, and the settings that train on them."""
    from parl.config.recipes import load_settings, typed_overrides
    from parl.taskgen import task_making

    if not corpus:
        raise ParlError("name the documents with --corpus PATH")
    if bool(endpoint) != bool(model):
        raise ParlError("give --endpoint URL with --model NAME")
    changes = typed_overrides(overrides or ()) | {"tools.corpus": str(corpus), "seed": seed}
    changes |= {"teacher.endpoint": endpoint, "teacher.model": model} if endpoint else {}
    settings = load_settings(task_making.RECIPE, changes)
    with interruptible(), watching() as observe:
        made = task_making.make_tasks(settings, facts, out, questions, observe)
    counts = {split: Counter(task["kind"] for task in own) for split, own in made.tasks.items()}
    if as_json:
        echo_json(counts)
        return
    _show_sample(made)
    for split, kinds in counts.items():
        by_kind = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        typer.echo(f"{out / split}.jsonl: {by_kind}")
    typer.echo(f"Train with: parl train {out / task_making.SETTINGS_FILE} --out RUN")


def _show_sample(made: "MadeTasks") -> None:
    if fields := [f"{name} ({count})" for name, count in made.fields.most_common(_SHOWN_FIELDS)]:
        typer.echo(
            printable(f"{len(made.fields)} fields, with their entities: {', '.join(fields)}")
        )
    for outcome, count in made.outcomes.most_common():
        typer.echo(f"Of the model's questions, {count}: {outcome}")
    typer.echo("Check these against your documents:")
    for kind in ("narrow", "prose", "paraphrase"):
        own = [task for task in made.tasks["train"] if task["kind"] == kind]
        for task in Random(0).sample(own, min(len(own), _SHOWN_OF_A_KIND)):
            notes = ", ".join(task[name] for name in ("document", "label") if name in task)
            typer.echo(printable(f"  {task['question'][:_SHOWN_CHARACTERS]}"))
            typer.echo(printable(f"    → {task['answer']}" + f" ({notes})" * bool(notes)))
