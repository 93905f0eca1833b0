"""The benchmarks that wait for other hardware or a real server, shrunk so that they stay whole."""

import json
import subprocess
import sys

import pytest
from servers import TokenServerStandIn, serving
from test_docs import ROOT

from parl.config.builtin import STARTERS

pytestmark = pytest.mark.slow


def attempt(name, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def benchmark(name, *arguments):
    done = attempt(name, *arguments)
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


def test_the_gateway_loses_no_request():
    figures = json.loads(benchmark("gateway.py", "--rollouts=3", "--workers=4", "--json"))
    assert (figures["requests recorded"], figures["workers in their place"]) == (18, 12)


def test_sotab_does_not_print_stored_results(tmp_path):
    (tmp_path / "cta").mkdir()
    (tmp_path / "cta/seed-0.json").write_text("{}")
    done = attempt("sotab.py", tmp_path, "cta", "--out", tmp_path, "--defaults")
    assert (done.returncode, done.stdout) == (2, "")
    assert "holds earlier runs" in done.stderr
