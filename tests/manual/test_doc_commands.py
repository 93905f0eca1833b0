"""The manual's commands, settings files and records, as they are written."""

from pathlib import Path

import pytest
from doc_commands import check_settings_file, commands_in, fenced, run_commands
from test_docs import PAGES, ROOT

from parl.router.tables import read_tables
from parl.tasks.task_files import read_tasks

TUTORIALS = ("guide.md", "own-tools.md")  # which have tests of their own


def blocks(kind, pages=PAGES):
    texts = (page.read_text(encoding="utf-8") for page in pages if page.name not in TUTORIALS)
    return [block for text in texts for block in fenced(kind, text)]


def commands_of(page):
    return [] if page.name in TUTORIALS else commands_in(page.read_text(encoding="utf-8"))


def as_case(page):
    """The studies' page trains ten models."""
    marks = [pytest.mark.slow] if page.parent.name == "studies" else []
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES if commands_of(page)])
def test_commands_run(page, parl, tiny_folder):
    run_commands(commands_of(page), parl, tiny_folder)


@pytest.mark.parametrize("text", blocks("toml"), ids=range(len(blocks("toml"))))
def test_each_value_in_a_settings_file_takes_effect(text, tmp_path):
    check_settings_file(text, tmp_path)


def test_records_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suppliers.xlsx").write_text("name,city,phone\nAcme,Graz,555\n")
    tables, tasks = blocks("json")
    Path("tables.jsonl").write_text(tables)
    Path("tasks.jsonl").write_text(tasks)
    assert len(read_tables("tables.jsonl", 5)) == len(tables.splitlines())
    assert len(read_tasks(Path("tasks.jsonl"))) == tasks.count('"question"')


def test_excerpts_are_from_the_examples_which_other_tests_run():
    examples = "".join(path.read_text() for path in ROOT.glob("examples/stock*.py"))
    for line in "".join(blocks("py", [ROOT / "docs/guides/own-work.md"])).splitlines():
        assert line.strip() in examples
