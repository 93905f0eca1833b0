"""The commands `train`, `warm-start` and `eval`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from parl.cli.app import (
    AsJson,
    Checkpoint,
    Corpus,
    Endpoint,
    Out,
    Overrides,
    Resume,
    ServedModel,
    app,
    echo_json,
)
from parl.config.builtin import DEFAULT_RECIPE
from parl.display.progress import interruptible, watching
from parl.errors import ParlError

if TYPE_CHECKING:
    from parl.config.context import RunContext
    from parl.evaluation.held_out import Evaluation

_TRIED_TASKS = 20

Recipe = Annotated[
    str | None,
    typer.Argument(
        metavar="[RECIPE|FILE.toml]",
        help=f"A recipe or a settings file. Default: {DEFAULT_RECIPE}, or a resumed run's.",
        show_default=False,
    ),
]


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
    from parl.config.context import find_run, plan_run
    from parl.report.page import write_report
    from parl.spending.accounts import Accounts

    run_context = plan_run("train", recipe, overrides or (), out, resume)
    with interruptible(resumable=out), watching() as observe:
        from parl.train import stages

        stages.train(run_context, observe)
    if evaluate:
        from parl.display.results import show_scores

        accounts = Accounts.open(run_context.settings.spending, run_context.out, kept=True)
        trained = replace(find_run(str(out)), run_accounts=accounts)
        with run_context.out.claim("train", True, run_context.overrides):
            evaluation, summary = _evaluate(trained, seed=0)
            show_scores(summary)
            run_context.out.write_evaluation(summary, evaluation.traces())
            write_report([out], run_context.out.report)
    typer.echo(f"The report is in {run_context.out.report}")
    typer.echo(f"The best model is in {run_context.out.checkpoints.find('best')}")


@app.command("warm-start")
def warm_start(
    out: Out, recipe: Recipe = None, overrides: Overrides = None, resume: Resume = False
) -> None:
    """Teach a model a task family's demonstrations, without RL."""
    from parl.config.context import plan_run

    run_context = plan_run("warm-start", recipe, overrides or (), out, resume)
    with interruptible(resumable=out), watching() as observe:
        from parl.train.sft.warm_start import warm_start

        checkpoint = warm_start(run_context, observe)
    typer.echo(f"The model is in {checkpoint}. Train from it with --set model.name={out}")


@app.command("eval")
def evaluate(
    source: Annotated[
        str,
        typer.Argument(
            metavar="DIR|RECIPE|FILE.toml",
            help="A run folder, an export or builtin:reader; or settings, for untrained baselines.",
        ),
    ],
    seed: Annotated[int, typer.Option(help="Draws the held-out tasks.")] = 0,
    tasks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Evaluate on all the tasks in this file.")
    ] = None,
    endpoint: Endpoint = None,
    model: ServedModel = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, metavar="N", help="Try so many tasks, before training."),
    ] = None,
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", metavar="NAME", help="Only this policy; may be repeated."),
    ] = None,
    corpus: Corpus = None,
    traces: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the episodes.")
    ] = None,
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Compare the trained orchestrator with its start and with single agents.

    With --endpoint or --limit, try settings without training, and get advice.
    """
    from parl.config.recipes import typed_overrides
    from parl.evaluation.policies import check_names
    from parl.runs.folder import write_trace
    from parl.serving.finding import find_swarm

    changes: dict[str, Any] = {}
    if tasks:
        unneeded = ("train", "validation", "demonstration")
        changes = {f"tasks.{name}": "" for name in unneeded}
        changes |= {"tasks.test": str(tasks), "eval.tasks": sys.maxsize}
    if policies:
        check_names(policies)
        changes["eval.policies"] = policies
    if corpus:
        changes["tools.corpus"] = str(corpus)
    changes |= typed_overrides(overrides or ())
    run_context = find_swarm(source, checkpoint, changes)
    if model and not endpoint:
        raise ParlError("--model needs --endpoint")
    if traces and (endpoint or limit):
        raise ParlError("a trial keeps its episodes by itself: leave out --traces")
    if traces and (traces.is_file() or any(traces.glob("*"))):
        raise ParlError(f"{traces} is not empty; choose another --traces")
    if not (endpoint or limit):
        from parl.display.results import show_evaluation

        evaluation, summary = _evaluate(run_context, seed)
        if as_json:
            echo_json(summary)
        else:
            show_evaluation(evaluation, summary)
        if traces:
            for policy, lines in evaluation.traces().items():
                write_trace(traces / f"{policy}.jsonl", lines)
    elif run_context.checkpoint:
        raise ParlError(
            f"--endpoint and --limit try settings before training: give {source}/config.toml, "
            "or evaluate this run on fewer tasks with --set eval.tasks=N"
        )
    else:
        _try_out(run_context, endpoint, model, limit or _TRIED_TASKS, seed, as_json)


def _try_out(
    run_context: "RunContext",
    url: str | None,
    model: str | None,
    limit: int,
    seed: int,
    as_json: bool,
) -> None:
    from parl.display.trial import show_trial
    from parl.evaluation.trial import try_out, with_served_model

    with interruptible(), watching() as observe:
        run_context = with_served_model(run_context, url, model) if url else run_context
        summary = try_out(run_context, limit, seed, observe)
    (echo_json if as_json else show_trial)(summary)


def _evaluate(run_context: "RunContext", seed: int) -> tuple["Evaluation", dict[str, Any]]:
    with interruptible(), watching() as observe:
        from parl.evaluation.held_out import evaluate

        evaluation = evaluate(run_context, seed, observe)
    return evaluation, evaluation.summary()
