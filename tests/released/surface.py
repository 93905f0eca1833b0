"""Lists the public surface of the parl that is installed: python surface.py > release-N.json

It uses only public names, so it runs against any release. Never edit a release's file.
"""

import inspect
import io
import json
import os
import pkgutil
import shutil
import sys
import tempfile
import tomllib
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import httpx2
import pytest
import typer
import uvicorn

import parl
from parl.cli import main, xparl
from parl.cli.app import app

STORED = Path(__file__).parents[1] / "stored"
PACKAGES = ["parl", *(f"parl.{it}" for it in ("algorithms", "env", "main", "router", "utils"))]
# Named in the manual, in recipes or in saved configs, and in no package's `__all__`.
OTHERS = """
    parl.remote.client:disconnect parl.remote:connect parl.remote:remote_class
    parl.remote:exceptions parl.tasks.family:TaskFamily parl.tasks.family:Demonstration
    parl.tasks.family:Task parl.swarm.tools:Tool parl.toys.geo:geo parl_studies.geo:geo_wide
    parl_studies.geo:geo_for_pretrained parl_studies.geo:geo_overlapping
    parl.toys.geo.scripts:always_spawning parl_studies.countdown:countdown
    parl_studies.countdown:countdown_serial parl.tasks.multihop:demonstrate
    parl.tasks.multihop:report parl.episode:Transcript parl.episode:Turn parl.episode:Call
"""
ONLY_CONSTRUCTED, NEVER_CONSTRUCTED = "parl.swarm.tools:Tool", "parl:Swarm"
QUESTION = "Find the timezone of this city: Lyon"


def parameters_of(function):
    """As Python writes them: `name`, `name=` with a default, and `*` before keywords."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # an exception without parameters of its own
        return []
    bare = [
        it.replace(annotation=it.empty, default=it.empty if it.default is it.empty else ...)
        for it in signature.parameters.values()
    ]
    text = str(inspect.Signature(bare))[1:-1].replace("Ellipsis", "")
    return [name for name in text.split(", ") if name not in ("", "self")]


def described(name, value):
    if inspect.ismodule(value):
        for member, inner in vars(value).items():
            if member[0] != "_" and getattr(inner, "__module__", None) == value.__name__:
                yield from described(f"{name}.{member}", inner)
        return
    yield name, parameters_of(value) if callable(value) and name != NEVER_CONSTRUCTED else []
    if inspect.isclass(value) and name != ONLY_CONSTRUCTED:
        own = [kind for kind in value.__mro__ if kind.__module__.startswith("parl.")]
        for member in {member for kind in own for member in vars(kind) if member[0] != "_"}:
            inner = getattr(value, member)
            yield f"{name}.{member}", parameters_of(inner) if inspect.isroutine(inner) else []


def python_names():
    names = [f"{home}:{it}" for home in PACKAGES for it in pkgutil.resolve_name(home).__all__]
    found = (described(name, pkgutil.resolve_name(name)) for name in [*names, *OTHERS.split()])
    return {name: ", ".join(parameters) for own in found for name, parameters in own}


def flags_of(command, name):
    yield name
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    yield from (f"{name} argument {number}" for number in range(len(arguments)))
    for option in (it for it in command.params if it not in arguments):
        yield from (f"{name} {flag}" for flag in option.opts + option.secondary_opts)
    for inner, own in getattr(command, "commands", {}).items():
        yield from flags_of(own, f"{name} {inner}")


def keys_of(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys_of(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys_of(inner, path)


def run(*arguments):
    with (
        patch.object(sys, "argv", ["parl", *arguments]),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    # The stored model is tiny, and may not finish its answer.
    assert not ended.value.code or out.getvalue(), errors.getvalue()
    return out.getvalue()


def served():
    """The reply of each route of `parl serve`, asked without a socket."""
    body = {"model": "export", "messages": [{"role": "user", "content": QUESTION}]}
    replies = {}

    async def ask(server, sockets):
        transport = httpx2.ASGITransport(server.config.app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            for route in server.config.app.routes:
                method = "POST" if "POST" in route.methods else "GET"
                replies[f"{method} {route.path}"] = {}
                if route.path not in ("/mcp", "/metrics", "/", "/ask"):  # they speak no JSON
                    path = route.path.replace("{model:path}", "export")
                    reply = await client.request(method, path, json=body | {"input": QUESTION})
                    replies[f"{method} {route.path}"] = reply.raise_for_status().json()

    with patch.object(uvicorn.Server, "serve", ask):
        run("serve", "export", "--port=0")
    return replies


def outputs():
    Path("tasks.jsonl").write_text('{"id": "1", "question": "Who?", "answer": "Bo"}')
    Path("answers.jsonl").write_text('{"id": "1", "response": "Bo"}')
    Path("table.csv").write_text("Lyon,France\nGraz,Austria\n")
    Path("tables.jsonl").write_text('{"columns": [["Lyon", "Graz"]], "types": ["person"]}')
    commands = {
        "eval": ["eval", "run"],
        "trial": ["eval", "run/config.toml", "--limit=1", "--set=model.name=run"],
        "run": ["run", QUESTION, "--from=run", "--trace=trace.jsonl"],
        "tasks": ["tasks", "tasks.jsonl"],
        "score": ["score", "--tasks=tasks.jsonl", "--answers=answers.jsonl"],
        "annotate": ["router", "annotate", "router", "table.csv"],
        "router eval": ["router", "eval", "router", "--data=tables.jsonl"],
        "rl": ["rl", "DQN", "CartPole-v1", "--steps=20", "--out=rl", "--set=eval_episodes=1"],
    }
    found = {name: json.loads(run(*words, "--json")) for name, words in commands.items()}
    run("train", "--out=run", "--resume", "--no-eval", "--set=train.updates=3")
    found["metrics"] = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])
    found["trace"] = json.loads(Path("trace.jsonl").read_text())
    return found | served()


def settings():
    from parl.classic.settings import RlSettings
    from parl.router.settings import RouterSettings

    return {
        "train": tomllib.loads(Path("run/config.toml").read_text()),
        "router": RouterSettings().model_dump(),
        "rl": dict.fromkeys(RlSettings.model_fields),
    }


def surface():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(STORED, ".", symlinks=True, dirs_exist_ok=True)
        keys = {"json": outputs(), "settings": settings()}
    programs = {"parl": app, "xparl": xparl.app}
    flags = (flags_of(typer.main.get_command(it), name) for name, it in programs.items())
    listed = {
        name: sorted({key for part, value in own.items() for key in keys_of(value, part)})
        for name, own in keys.items()
    }
    return listed | {"flags": [it for own in flags for it in own], "python": python_names()}


if __name__ == "__main__":
    os.environ["HF_HUB_OFFLINE"] = "1"
    print(json.dumps({"version": parl.__version__} | surface(), indent=0, sort_keys=True))
