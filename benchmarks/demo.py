"""Run the demo for several seeds and print its figures beside their targets.

python benchmarks/demo.py [--seeds 0 1 2] [--json]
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
    "seconds": (None, 180),
    "peak memory, GB": (None, 3),
    "wide: trained score": (0.9, None),
    "wide: serial score": (0.9, None),
    "wide: trained score − serial score": (-0.03, None),
    "wide: trained score − start score": (0.1, None),
    "wide: serial steps / trained steps": (3, None),
    "deep: trained score": (0.9, None),
    "narrow: trained score": (0.9, None),
    "largest log-prob gap": (None, 1e-4),
}


def measure(seed: int, out: Path) -> dict[str, float]:
    started = time.monotonic()
    command = [*PARL, "train", "geo", "--out", str(out), "--set", f"seed={seed}"]
    with subprocess.Popen(command, stdout=sys.stderr) as demo:
        _, status, usage = os.wait4(demo.pid, 0)
    seconds = time.monotonic() - started
    if status:
        sys.exit(f"the demo failed for seed {seed}")
    evaluation = (out / "evaluation.json").read_text()
    policies: dict[str, Any] = json.loads(evaluation)["policies"]
    trained, start, serial = (policies[name]["wide"] for name in ("trained", "start", "serial"))
    updates = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return {
        "seconds": seconds,
        "peak memory, GB": gigabytes(usage),
        "wide: trained score": trained["score"],
        "wide: serial score": serial["score"],
        "wide: trained score − serial score": trained["score"] - serial["score"],
        "wide: trained score − start score": trained["score"] - start["score"],
        "wide: serial steps / trained steps": serial["critical_steps"] / trained["critical_steps"],
        "deep: trained score": policies["trained"]["deep"]["score"],
        "narrow: trained score": policies["trained"]["narrow"]["score"],
        "largest log-prob gap": max(update["logprob_gap"] for update in updates),
        "deep: trained delegation rate": policies["trained"]["deep"]["delegation_rate"],
        "narrow: trained delegation rate": policies["trained"]["narrow"]["delegation_rate"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        runs = {seed: measure(seed, Path(directory, str(seed))) for seed in arguments.seeds}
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
