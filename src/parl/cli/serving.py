"""The commands `export` and `serve`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from parl.cli.app import Checkpoint, Context, Corpus, Overrides, app, read_context
from parl.display.progress import interruptible, quietly
from parl.errors import ParlError, require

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

    run_context = find_run(str(run), checkpoint, overrides or ())
    with interruptible():
        from parl.serving.export import export

        export(run_context, out)
    typer.echo(f"The swarm is in {out}. Serve it with: parl serve {out}")


@app.command()
def serve(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder, an export, or builtin:reader.")
    ],
    tools: Annotated[
        list[str] | None,
        typer.Option("--tool", metavar="FILE.py:FUNCTION", help="Or mcp:…; may be repeated."),
    ] = None,
    corpus: Corpus = None,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs a key in PARL_SERVE_KEY, or --keys.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    keys: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Several keys, each with a context of its own."),
    ] = None,
    context: Context = None,
    caller_context: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Let callers set this context; may be repeated."),
    ] = None,
    max_questions: Annotated[int, typer.Option(min=1, help="At once. More get a 429.")] = 128,
    endpoint: Address = None,
    model: Name = None,
    subagent_endpoint: Address = None,
    subagent_model: Name = None,
    api: Annotated[
        Literal["vllm", "sglang", "chat"], typer.Option(help="How those servers are asked.")
    ] = "vllm",
    traces: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep each question's episode there.")
    ] = None,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Be an MCP server on standard input and output instead.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Offer a swarm as an OpenAI-compatible endpoint, as an MCP tool and as a page."""
    for module in ("starlette", "uvicorn", "prometheus_client"):
        require(module, extra="serve")
    from parl.config.recipes import typed_overrides
    from parl.rollout.traces import make_trace_folder
    from parl.serving.callers import KEY_VARIABLE, Callers
    from parl.serving.monitoring import log_to_standard_error
    from parl.serving.server import listen, new_server
    from parl.serving.service import Service
    from parl.serving.swarm import Swarm
    from parl.wire.guards import is_loopback

    def load() -> Swarm:
        if traces:
            make_trace_folder(traces, is_ours=False)
        with quietly():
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
        log_to_standard_error()
        return swarm

    if stdio and keys:
        raise ParlError("--stdio takes no keys; give its one caller's context with --context")
    fixed = read_context(context)
    name, callers = folder.resolve().name, Callers.read(keys, fixed, caller_context or ())
    if stdio:
        require("mcp", extra="mcp")
        import asyncio

        from parl.serving.mcp_server import serve_streams
        from parl.swarm.threads import new_loop

        service = Service(load(), callers, max_questions, traces)
        with asyncio.Runner(loop_factory=new_loop) as runner:
            runner.run(serve_streams(service, name))
        return
    if not (callers.have_keys or is_loopback(host)):
        raise ParlError(
            f"other machines can reach {host or 'that host'}: set a key in {KEY_VARIABLE}"
        )
    with listen(host, port) as listener:
        server = new_server(swarm := load(), name, callers, max_questions, traces)
        shown = f"[{host}]" if ":" in host else host
        address = f"http://{shown}:{listener.getsockname()[1]}"
        typer.echo(f"Serving at {address}/v1")
        roles = f"That is the lead. Each role is also at {address}/ROLE/v1"
        typer.echo(roles if swarm.is_a_programs else f"To ask in a browser, open {address}")
        server.run([listener])
