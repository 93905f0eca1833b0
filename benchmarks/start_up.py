"""How long each command takes when it has almost nothing to do, and what it imports.

python benchmarks/start_up.py [--rounds N] [--only NAME ...] [--json]

The endpoint is a stand-in on this machine that answers at once. Each command runs once untimed, so
that its files are cached, and the figure is the median of the rounds.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from report import show

VENDORS = Path(__file__).parents[1] / "examples" / "vendors"
AT_ENDPOINT = "run Hello --endpoint {url} --model any"
SHORT_RUN = "--set=train.updates=0 --set=train.validation_tasks=1 --set=budget.critical_steps=1"
COMMANDS = {
    "help": "--help",
    "a wrong setting": "train geo --out {new} --set=no.such=1",
    "endpoint": AT_ENDPOINT,
    "endpoint, with documents": AT_ENDPOINT + " --corpus {vendors}",
    "make-tasks": "make-tasks --corpus {vendors} --out {new}",
    "train": f"train geo --out {{new}} --no-eval {SHORT_RUN}",
    "report": "report {run}",
    "eval": "eval {run} --policy trained --set=eval.tasks=1",
    "export": "export {run} --out {new}",
    "run": "run Hello --from {run}",
    "reader": "run 'Warranty of Korrin Bearings' --from builtin:reader --corpus {vendors}",
}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
        reply = json.dumps({"choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: Any) -> None:
        pass


def run(command: str, places: dict[str, Any], *options: str) -> tuple[float, str]:
    words = [word.format(**places) for word in shlex.split(command)]
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *options, "-m", "parl", *words],
        cwd=places["run"].parent,
        env=os.environ | {"NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    if "Traceback" in done.stderr:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stderr


def slowest_imports(log: str) -> str:
    seconds: Counter[str] = Counter()
    for microseconds, package in re.findall(r"import time: +(\d+) \| +\d+ \| +(\w+)", log):
        seconds[package] += int(microseconds) / 1e6
    return ", ".join(f"{package} {own:.2f}" for package, own in seconds.most_common(6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    server, numbers, figures = ThreadingHTTPServer(("127.0.0.1", 0), Endpoint), count(), {}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as work:
        url, folder = f"http://127.0.0.1:{server.server_port}/v1", Path(work, "run")

        def places() -> dict[str, Any]:
            new = Path(work, str(next(numbers)))
            return {"url": url, "vendors": VENDORS, "run": folder, "new": new}

        if any("{run}" in COMMANDS[name] for name in arguments.only):
            run(COMMANDS["train"], places() | {"new": folder})
        for name in arguments.only:
            _, log = run(COMMANDS[name], places(), "-X", "importtime")
            seconds = median(run(COMMANDS[name], places())[0] for _ in range(arguments.rounds))
            figures[name] = {"seconds": seconds, "imports": slowest_imports(log)}
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
