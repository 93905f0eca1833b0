"""The programs and commands in a release's manual still work, after the changelog's steps."""

import ast
import inspect
import pkgutil
import re
import runpy
import shlex
from contextlib import suppress
from pathlib import Path

import pytest
import typer
from doc_commands import ROOT, check_settings_file, commands_in, fenced, run_commands

from parl.ablation.study import load_study
from parl.cli import xparl
from parl.cli.app import app
from parl.config.recipes import load_settings
from parl.config.settings import Settings
from parl.runs.migrations import migrated
from parl.runs.settings import flatten, read_overrides

RELEASE = Path(__file__).with_name("0.1.0")
# What the changelog tells users to write, with the change that makes it so.
STEPS = {"studies/": (r"(?<=parl ablate )[\w-]+|geo-smollm2|geo-wide", r"studies/\g<0>.toml")}
PROGRAMS = {"parl": typer.main.get_command(app), "xparl": typer.main.get_command(xparl.app)}


def upgraded(text):
    for old, new in STEPS.values():
        text = re.sub(old, new, text)
    return text


MANUAL = upgraded((RELEASE / "manual.md").read_text(encoding="utf-8"))
PAGES = dict(page.split("\n", 1) for page in MANUAL.split("\n## ")[1:])
LINES = "".join(fenced("sh", MANUAL)).replace("\\\n", "").replace(".venv/bin/", "").splitlines()
SNIPPETS = [text for text in fenced("python", MANUAL) if "parl.connect(" not in text]
SOURCES = {path.name: path.read_text() for path in sorted(RELEASE.rglob("*.py"))}
SOURCES |= {f"block-{n}": text for n, text in enumerate(fenced("(?:py|python)", MANUAL))}
FILES = [*fenced("toml", MANUAL), (RELEASE / "examples/stock.toml").read_text()]
# The tutorials need a download or a service, and the extensions a model of the user's.
RUNNABLE = [
    name
    for name, text in PAGES.items()
    if commands_in(text) and not name.endswith(("guide.md", "own-tools.md", "extending.md"))
]


@pytest.mark.parametrize("step", STEPS)
def test_the_changelog_gives_each_step(step):
    assert step in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("line", [line for line in LINES if line.split()[0] in PROGRAMS])
def test_commands_parse_and_find_their_recipes_and_settings(line, monkeypatch):
    monkeypatch.chdir(ROOT)
    name, *words = shlex.split(re.sub(r"[\[\]]", "", line).replace(" N ", " 2 "), comments=True)
    command = PROGRAMS[name]
    while hasattr(command, "commands"):
        command = command.commands[name := words.pop(0)]
    given = command.make_context(name, words).params
    changes = given.get("overrides") or ()
    if name == "ablate":
        assert load_study(given["source"], changes).of_arms(given["arms"] or ())
    elif re.match(r"parl train (\w[\w-]*|studies/\S+) ", line):
        assert load_settings(given["recipe"], changes) != Settings()
    elif not line.startswith(("parl rl", "parl router")):  # which have settings of their own
        assert read_overrides(Settings, changes).keys() <= flatten(Settings().model_dump()).keys()


@pytest.mark.slow
@pytest.mark.parametrize("page", RUNNABLE)
def test_commands_run(page, parl, tiny_folder):
    run_commands(commands_in(PAGES[page]), parl, tiny_folder, RELEASE)


@pytest.mark.parametrize("snippet", SNIPPETS, ids=range(len(SNIPPETS)))
def test_snippets_pass_their_own_assertions(snippet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("program.py").write_text(snippet, encoding="utf-8")
    runpy.run_path("program.py")


def check_names(source):
    """Whatever the program takes from parl is there, and accepts the arguments that it is given."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {"parl": "parl"} | {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "parl"
        for alias in node.names
    }

    def resolved(node):
        first, dot, rest = (name := ast.unparse(node)).partition(".")
        if first in imported and re.fullmatch(r"[\w.]+", name):
            return pkgutil.resolve_name(imported[first] + dot + rest)
        return None

    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            resolved(node)
        elif isinstance(node, ast.Call) and (function := resolved(node.func)):
            keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
            with suppress(ValueError):  # an exception has no signature
                inspect.signature(function).bind_partial(*node.args, **keywords)


@pytest.mark.parametrize("name", SOURCES)
def test_programs_find_the_names_and_parameters_that_they_use(name):
    check_names(SOURCES[name])


@pytest.mark.parametrize(
    "source", ["parl.Swarm.open", "from parl.utils import gone\ngone", "parl.Swarm.load(gone=1)"]
)
def test_a_lost_name_or_parameter_is_noticed(source):
    with pytest.raises((AttributeError, TypeError)):
        check_names(source)


@pytest.mark.parametrize("text", FILES, ids=range(len(FILES)))
def test_settings_files_load(text, tmp_path):
    check_settings_file(text, tmp_path)


def test_settings_keep_their_names_and_defaults():
    (defaults,) = fenced("defaults", MANUAL)
    then = migrated(read_overrides(Settings, defaults.splitlines()))
    now = flatten(Settings().model_dump())
    assert {key: now.get(key) for key in then} == then


def flags_of(command):
    yield from (flag for option in command.params for flag in option.opts + option.secondary_opts)
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_flags_and_names_in_the_text_are_there():
    (flags,), (names,) = fenced("flags", MANUAL), fenced("names", MANUAL)
    offered = {flag for program in PROGRAMS.values() for flag in flags_of(program)}
    assert set(flags.split()) - offered == set()
    for name in migrated({name: name for name in names.split()}).values():
        assert pkgutil.resolve_name(name)
