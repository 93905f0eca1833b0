"""The command `run`."""

from pathlib import Path
from typing import Annotated

import typer

from parl.cli.app import (
    AsJson,
    Checkpoint,
    Corpus,
    Endpoint,
    Overrides,
    ServedModel,
    Source,
    app,
    echo_json,
)
from parl.display.progress import interruptible, quietly
from parl.display.text import printable_lines
from parl.errors import ParlError


@app.command()
def run(
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    source: Source = None,
    endpoint: Endpoint = None,
    model: ServedModel = None,
    corpus: Corpus = None,
    context: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="For tools.context; may be repeated."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the trace.")
    ] = None,
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Answer one question with a trained run, a built-in swarm or an endpoint."""
    from parl.config.context import RunContext, find_run
    from parl.config.recipes import load_settings, typed_overrides
    from parl.display.live import following
    from parl.rollout.answering import Answerer, check_question
    from parl.rollout.engine_pool import EnginePool

    check_question(question)
    if bool(endpoint) != bool(model) or not (source or endpoint):
        raise ParlError("give --from DIR, or --endpoint URL with --model NAME")
    if trace and trace.exists():
        raise ParlError(f"{trace} already exists; choose another --trace")
    if not all("=" in pair for pair in context or ()):
        raise ParlError("--context needs name=value")
    hidden = dict(pair.split("=", 1) for pair in context or ())
    flags = {"model.endpoint": endpoint, "model.name": model, "tools.corpus": corpus}
    changes = typed_overrides(overrides or ()) | {k: str(v) for k, v in flags.items() if v}
    if source:
        run_context = find_run(source, checkpoint, changes)
    else:
        run_context = RunContext(load_settings(None, {"task_family": ""} | changes))
    with interruptible(), quietly(), EnginePool.of(run_context) as engines:
        answerer = Answerer(run_context, engines)
        with following() as watch:
            result = answerer.answer(question, trace, watch, hidden)
    if as_json:
        echo_json({name: value for name, value in vars(result).items() if name != "transcript"})
        return
    counts = (
        f"{result.critical_steps} critical steps, {result.subagents} sub-agents, "
        f"{result.modelled_seconds:.1f} modelled seconds"
    )
    typer.echo(f"{result.stop_reason}: {counts}. The trace is in {result.trace}", err=True)
    if result.text:
        typer.echo(printable_lines(result.text))
    if result.notice:
        typer.echo(printable_lines(result.notice), err=True)
    if result.stop_reason != "answered":
        raise ParlError(f"a budget stopped the orchestrator ({result.stop_reason}); see budget.*")
