"""The benchmarks that wait for other hardware or a real server, shrunk so that they stay whole."""

import json
import subprocess
import sys

from servers import TokenServerStandIn, serving
from test_docs import ROOT

from parl.config.builtin import STARTERS


def benchmark(name, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_gpu_script_runs_on_a_cpu(tmp_path):
    benchmark("gpu.py", "--shrunk", "--out", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["profile"]["figures"]["logprob_gap"] < 1e-4
    assert set(results["generate"]["figures"]["seconds"]) == {"parl", "generate"}


def test_the_demo_trains_on_a_server_through_cancelled_requests(tmp_path):
    stand_in, cancelled = TokenServerStandIn(STARTERS["starter"]), []

    def answer(route, body):
        if body.get("input_ids") == [1]:
            return cancelled.append(body)
        return stand_in(route, body)

    short = ["train.updates=2", "train.tasks=1", "train.validation_tasks=1", "eval.tasks=1"]
    short += ["budget.critical_steps=2", "budget.turn_tokens=3"]
    with serving(answer) as server:
        options = [f"--out={tmp_path}", "--json", *(f"--set={setting}" for setting in short)]
        figures = json.loads(benchmark("token_server.py", "sglang", server.url, *options))
    assert len(cancelled) >= 2
    assert figures["largest_logprob_gap"] < 1e-4
