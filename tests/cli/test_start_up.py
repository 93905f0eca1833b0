"""A command imports only what it needs. benchmarks/start_up.py has the times."""

import re
import subprocess
import sys

from servers import serving

HEAVY = {"torch", "transformers", "numpy", "matplotlib", "jinja2", "tokenizers", "markdown_it"}


def imported(folder, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "parl", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return set(re.findall(r"import time:.*\| +(\w+)", done.stderr)), done.stdout


def test_help_needs_no_library_but_that_of_the_command_line(tmp_path):
    packages, shown = imported(tmp_path, "--help")
    assert "make-tasks" in shown
    assert packages & (HEAVY | {"typer", "pydantic", "rich", "asyncio"}) == {"typer"}


def test_a_question_at_an_endpoint_loads_nothing_for_models_or_documents(tmp_path):
    choice = {"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
    with serving(lambda route, body: {"choices": [choice]}) as server:
        packages, shown = imported(tmp_path, "run", "Hi", "--endpoint", server.url, "--model", "a")
    assert shown == "Hello.\n"
    assert packages & (HEAVY | {"httpx2"}) == {"httpx2"}
