"""The command's entry point, and the options that its sub-commands share."""

import atexit
import gc
import io
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import parl
from parl.display.text import printable_lines
from parl.errors import ParlError

# Help in boxes would take half as long again to show.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue the run in --out, or start it if there is none.")
]
Corpus = Annotated[Path | None, typer.Option(metavar="PATH", help="Documents to search and read.")]
Endpoint = Annotated[
    str | None,
    typer.Option(metavar="URL", help="An OpenAI-compatible server, such as http://HOST/v1."),
]
ServedModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="The model that the endpoint serves.")
]
Source = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="DIR|FILE.toml", help="A run, an export, builtin:reader, or settings."
    ),
]
Context = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="For tools.context; may be repeated.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Checkpoint = Annotated[
    str | None, typer.Option(metavar="NAME", help="best (the default), last or step-N.")
]


def main() -> None:
    # Looking for cycles among all that imports make, then and at exit, would take seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    run_command(app, "parl")


def run_command(command: typer.Typer, name: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack a user's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command(prog_name=name)
    except (ParlError, OSError) as error:
        typer.echo(printable_lines(f"error: {error}"), err=True)
        sys.exit(1)


def read_context(pairs: Context) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or ()):
        raise ParlError("--context needs name=value")
    return dict(pair.split("=", 1) for pair in pairs or ())


def echo_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2, default=str))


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
