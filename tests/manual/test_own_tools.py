"""docs/start/own-tools.md, as it is written."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from own_work import QUICK, untied
from servers import completion, delegating_model, serving

GUIDE = (Path(__file__).parents[2] / "docs/start/own-tools.md").read_text(encoding="utf-8")


def model_and_judge(route, body):
    if "tools" in body:
        return delegating_model("orders", "part")(route, body)
    return completion(json.dumps({"met": [untied(None, json.dumps(body)) > 0.5, False]}))


@pytest.mark.slow
def test_the_guide_leads_from_questions_to_a_served_swarm(parl, tiny_folder, monkeypatch):
    with serving(model_and_judge) as chat, serving(lambda route, body: "3 open") as orders:
        monkeypatch.setenv("ORDERS_URL", orders.url)
        guide = GUIDE.replace("http://127.0.0.1:8080/v1", chat.url)
        guide = guide.replace("Qwen/Qwen3-4B-Instruct-2507", str(tiny_folder))
        for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", guide, re.DOTALL):
            Path(name).write_text(text)
        Path("questions.csv").write_text(re.findall(r"```csv\n(.*?)```", guide, re.DOTALL)[0])
        Path("documents").mkdir()
        Path("documents/warranty.md").write_text("D4 has two years.")
        quick = [f"--set={key}={value}" for key, value in QUICK.items()]
        *commands, serve = map(shlex.split, re.findall(r"^parl (.*)", guide, re.MULTILINE))
        outputs = [parl(*words, *quick * (words[0] == "train")) for words in commands]
    assert [code for code, _, _ in outputs] == [0] * 4, outputs
    assert "Training would run" in outputs[0][1]
    assert {path.stem for path in Path("runs/trials").glob("*/*")} == {"start", "single", "serial"}
    assert {body["tenant"] for _, _, body in orders.seen} in ({"acme"}, {"globex"})

    command = [sys.executable, "-m", "parl", *serve[:-1], "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            program = Path("ask.py").read_text().replace("http://127.0.0.1:8000/v1", url)
            asked = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        finally:
            server.terminate()
    assert "'critical_steps': 1" in asked.stdout, asked.stderr
    embedded = subprocess.run([sys.executable, "embed.py"], capture_output=True, text=True)
    assert "critical_steps=1" in embedded.stdout, embedded.stderr
