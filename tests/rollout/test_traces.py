"""Traces quote the user's questions and documents, so only the user can read them."""

import os
import stat
from pathlib import Path

import pytest
from servers import completion, in_turn, serving


@pytest.fixture
def run(parl):
    before = os.umask(0o022)
    with serving(in_turn(completion("Graz"))) as chat:
        yield lambda *words: parl("run", *words, f"--endpoint={chat.url}", "--model=m")
    os.umask(before)


def modes(folder):
    paths = Path(folder), *Path(folder).glob("*.jsonl")
    return [stat.S_IMODE(path.stat().st_mode) for path in paths]


@pytest.mark.parametrize("is_there", [False, True])
def test_the_answers_of_a_run_are_private(run, is_there):
    if is_there:
        Path("runs/answers").mkdir(parents=True)
    assert run("Where?")[0] == 0
    assert modes("runs/answers") == [0o700, 0o600]


def test_a_named_trace_is_private_and_the_users_own_folder_keeps_its_mode(run):
    Path("mine").mkdir()
    assert run("Where?", "--trace=mine/a.jsonl")[0] == run("Where?", "--trace=new/a.jsonl")[0] == 0
    assert (modes("mine"), modes("new")) == ([0o755, 0o600], [0o700, 0o600])


@pytest.mark.parametrize(
    ("option", "text"), [("--questions", "question\nWhere?\n"), ("--fill", "name,city\nAcme,\n")]
)
def test_so_are_those_of_a_file_of_questions_and_of_a_sheet(run, option, text):
    Path("in.csv").write_text(text)
    run(option, "in.csv", "--out=out.csv")
    assert modes("out.csv.traces") == [0o700, 0o600]
