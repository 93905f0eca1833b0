"""The commands `export` and `serve`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from parl.cli.app import Checkpoint, Corpus, Overrides, app
from parl.errors import ParlError, require

KEY_VARIABLE = "PARL_SERVE_KEY"
Address = Annotated[str | None, typer.Option(metavar="URL", help="A server with those weights.")]
Name = Annotated[str | None, typer.Option(metavar="NAME", help="What that server calls them.")]


@app.command()
def export(
    run: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder, or builtin:reader.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    checkpoint: Checkpoint = None,
    overrides: Overrides = None,
) -> None:
    """Write merged weights, with the prompts, tools' schemas and budgets that they expect."""
    from parl.config.context import find_run
    from parl.display.progress import interruptible

    run_context = find_run(str(run), checkpoint, overrides or ())
    with interruptible():
        from parl.serving.export import export

        export(run_context, out)
    typer.echo(f"The swarm is in {out}. Serve it with: parl serve {out}")


@app.command()
def serve(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="What `parl export` wrote, or builtin:reader.")
    ],
    tools: Annotated[
        list[str] | None,
        typer.Option("--tool", metavar="FILE.py:FUNCTION", help="Or mcp:…; may be repeated."),
    ] = None,
    corpus: Corpus = None,
    host: Annotated[
        str, typer.Option(help=f"Any but loopback needs a key in {KEY_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    max_questions: Annotated[int, typer.Option(min=1, help="At once. More get a 429.")] = 128,
    endpoint: Address = None,
    model: Name = None,
    subagent_endpoint: Address = None,
    subagent_model: Name = None,
    api: Annotated[
        Literal["vllm", "sglang", "chat"], typer.Option(help="How those servers are asked.")
    ] = "vllm",
    overrides: Overrides = None,
) -> None:
    """Offer an exported swarm as an OpenAI-compatible chat endpoint."""
    require("starlette", extra="serve")
    require("uvicorn", extra="serve")
    from parl.config.recipes import typed_overrides
    from parl.serving.guards import is_loopback
    from parl.serving.server import listen, new_server
    from parl.serving.swarm import Swarm

    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key or is_loopback(host)):
        raise ParlError(
            f"other machines can reach {host or 'that host'}: set a key in {KEY_VARIABLE}"
        )
    with listen(host, port) as listener:
        swarm = Swarm.load(
            folder,
            tools=tools or (),
            corpus=corpus,
            endpoint=endpoint,
            model=model,
            subagent_endpoint=subagent_endpoint,
            subagent_model=subagent_model,
            api=api,
            settings=typed_overrides(overrides or ()),
        )
        shown = f"[{host}]" if ":" in host else host
        typer.echo(f"Serving at http://{shown}:{listener.getsockname()[1]}/v1")
        new_server(swarm, folder.resolve().name, key, max_questions).run([listener])
