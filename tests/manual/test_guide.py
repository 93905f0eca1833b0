"""docs/start/guide.md, as it is written, with a tiny model in the reader's place."""

import asyncio
import json
import re
import shlex
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import openpyxl
from office_files import SUPPLIERS, write_suppliers
from own_work import QUICK

from parl.tasks.task_files import read_tasks

GUIDE = (Path(__file__).parents[2] / "docs/start/guide.md").read_text(encoding="utf-8")


def block(kind):
    return re.findall(rf"```{kind}\n(.*?)```", GUIDE, re.DOTALL)[0]


def ask_as_the_guide_does(server, sockets):
    """In place of serving for ever. A process of its own would spend seconds on imports."""
    url = f"http://127.0.0.1:{sockets[0].getsockname()[1]}/v1"
    thread = Thread(target=asyncio.run, args=(server.serve(sockets),))
    thread.start()
    try:
        exec(block("py").replace("http://127.0.0.1:8000/v1", url) + "print(reply.swarm)", {})
    finally:
        server.should_exit = True
        thread.join()


def test_three_commands_lead_from_documents_to_a_served_swarm(parl, tiny_folder):
    write_suppliers(Path("documents"))
    Path("wanted.csv").write_text(block("csv"))
    make, train, serve, fill = map(shlex.split, re.findall(r"^parl (.*)", GUIDE, re.MULTILINE)[:4])
    assert parl(*make)[0] == 0
    facts = {
        (task.fields["item"], task.answer)
        for split in ("train", "validation", "test")
        for task in read_tasks(Path(f"tasks/{split}.jsonl"))
        if task.kind == "narrow" and task.answer != "not found"
    }
    assert facts == {(name, value) for name, own in SUPPLIERS.items() for value in own}

    quick = QUICK | {"model.name": tiny_folder, "train.updates": 1, "eval.tasks": 1}
    code, out, err = parl(*train, *(f"--set={key}={value}" for key, value in quick.items()))
    assert code == 0, err
    assert "plain" in out
    with (
        patch("parl.serving.server._Server.run", ask_as_the_guide_does),
        patch("parl.serving.monitoring.log_to_standard_error"),  # which would outlast the test
    ):
        code, out, err = parl(*serve[:-1], "0")
    assert (code, "'critical_steps': 1" in out) == (0, True), err
    assert parl(*fill)[0] == 0
    rows = list(openpyxl.load_workbook("filled.xlsx")["Answer"].values)
    assert (rows[0][:3], rows[2][:2]) == (("supplier", "city", "lead time"), ("Corvo", "Porto"))

    assert parl("export", "runs/mine", "--out=swarm")[0] == 0
    answers, scores = [], []
    for source in (["runs/mine"], ["swarm", "--corpus=documents"]):
        answers.append(json.loads(parl("run", "Acme?", "--json", "--from", *source)[1])["answer"])
        options = ["--tasks=tasks/test.jsonl", "--set=eval.tasks=1", "--policy=trained", "--json"]
        scores.append(
            json.loads(parl("eval", *source, *options)[1])["policies"]["trained"]["narrow"]
        )
    assert answers[0] == answers[1]
    assert scores[0]["input_tokens"] == scores[1]["input_tokens"] > 0
