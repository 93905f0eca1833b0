"""The commands. Heavy imports wait until the arguments and settings have been checked."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import parl
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.train.recipe import Subject

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Recipe = Annotated[
    str | None,
    typer.Argument(
        metavar="[RECIPE|FILE.toml]",
        help="A built-in recipe or a settings file. Default: geo, or a resumed run's own.",
        show_default=False,
    ),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the run in --out, or start it if there is none.")
]


def main() -> None:
    try:
        app(prog_name="parl")
    except (ParlError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"parl {parl.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train a language model to split work over sub-agents that run at the same time."""


@app.command()
def train(
    out: Out,
    recipe: Recipe = None,
    overrides: Overrides = None,
    resume: Resume = False,
    evaluate: Annotated[
        bool, typer.Option("--eval/--no-eval", help="End by evaluating the best checkpoint.")
    ] = True,
) -> None:
    """Train an orchestrator with PARL."""
    from parl.cli.progress import watching
    from parl.train.recipe import find_subject, plan_run

    plan = plan_run("train", recipe, overrides or (), out, resume)
    with watching(resumable=out) as observe:
        from parl.train import loop

        loop.train(plan, observe)
    if evaluate:
        _evaluate(find_subject(str(out)), seed=0, as_json=False)
    typer.echo(f"The best model is in {plan.folder.checkpoints.find('best')}")


@app.command("warm-start")
def warm_start(
    out: Out, recipe: Recipe = None, overrides: Overrides = None, resume: Resume = False
) -> None:
    """Teach a model a task family's demonstrations, without RL."""
    from parl.cli.progress import watching
    from parl.train.recipe import plan_run

    plan = plan_run("warm-start", recipe, overrides or (), out, resume)
    with watching(resumable=out) as observe:
        from parl.train.warm_start import warm_start

        checkpoint = warm_start(plan, observe)
    typer.echo(f"The model is in {checkpoint}. Train from it with --set model.name={out}")


@app.command("eval")
def evaluate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="DIR|RECIPE|FILE.toml",
            help="A run folder; or settings, to see the baselines without training.",
        ),
    ],
    seed: Annotated[int, typer.Option(help="Draws the held-out tasks.")] = 0,
    checkpoint: Annotated[
        str | None, typer.Option(metavar="NAME", help="best (the default), last or step-N.")
    ] = None,
    overrides: Overrides = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Compare the trained orchestrator with its start and with single agents."""
    from parl.train.recipe import find_subject

    _evaluate(find_subject(source, checkpoint, overrides or ()), seed, as_json)


def _evaluate(subject: "Subject", seed: int, as_json: bool) -> None:
    from parl.cli.progress import watching

    with watching() as observe:
        from parl.cli.results import show_evaluation
        from parl.train.evaluation import evaluate

        evaluation = evaluate(subject, seed, observe)
    if as_json:
        typer.echo(json.dumps(evaluation.summary(), indent=2))
    else:
        show_evaluation(evaluation)
