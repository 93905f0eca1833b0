"""Run the demo for several seeds and print its figures beside their targets.

python benchmarks/demo.py [--seeds 0 1 2] [--out DIR] [--json]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from report import gigabytes

PARL = [sys.executable, "-m", "parl"]

# The lowest and highest value that each figure may take.
TARGETS: dict[str, tuple[float | None, float | None]] = {
    "seconds": (None, 240),
    "peak memory, GB": (None, 3),
    "lowest score of a kind": (0.95, None),
    "wide: single's time / trained's": (2, None),
    "most of a kind: trained's / single's": (None, 1.1),
    "wide: start's time / trained's": (1.5, None),
    "largest log-prob gap": (None, 1e-4),
}


def measure(seed: int, out: Path) -> dict[str, float]:
    started = time.monotonic()
    command = [*PARL, "train", "demo", "--out", str(out), "--set", f"seed={seed}"]
    with subprocess.Popen(command, stdout=sys.stderr) as demo:
        _, status, usage = os.wait4(demo.pid, 0)
    seconds = time.monotonic() - started
    if status:
        sys.exit(f"the demo failed for seed {seed}")
    policies: dict[str, Any] = json.loads((out / "evaluation.json").read_text())["policies"]
    kinds = policies["trained"]

    def slower(policy: str, kind: str) -> float:
        return policies[policy][kind]["modelled_seconds"] / kinds[kind]["modelled_seconds"]

    updates = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return {
        "seconds": seconds,
        "peak memory, GB": gigabytes(usage),
        "lowest score of a kind": min(row["score"] for row in kinds.values()),
        "wide: single's time / trained's": slower("single", "wide"),
        "most of a kind: trained's / single's": max(1 / slower("single", kind) for kind in kinds),
        "wide: start's time / trained's": slower("start", "wide"),
        "largest log-prob gap": max(update["logprob_gap"] for update in updates),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        out = arguments.out or Path(directory)
        runs = {seed: measure(seed, out / str(seed)) for seed in arguments.seeds}
    if arguments.json:
        print(json.dumps(runs, indent=2))
        return
    print(f"{'':<36}{'target':>10}" + "".join(f"{f'seed {seed}':>11}" for seed in runs))
    for name in runs[arguments.seeds[0]]:
        low, high = TARGETS.get(name, (None, None))
        target = f"≥ {low}" if low is not None else f"≤ {high}" if high is not None else ""
        print(f"{name:<36}{target:>10}" + "".join(f"{run[name]:>11.3g}" for run in runs.values()))


if __name__ == "__main__":
    main()
