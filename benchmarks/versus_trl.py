"""One update on parl and on TRL's GRPOTrainer, in turns, each in a process of its own.

python benchmarks/versus_trl.py [--work reference|tools] [--avx2] [--rounds N] [--json]
python benchmarks/versus_trl.py --tune     # time TRL's micro-batch sizes, on one prompt

The first update of each side warms it up and is not counted. `samplers.py` times TRL's other
choice, how to generate. Without --dtype, each side has its fastest precision on this processor.
--avx2 holds both to the instructions of the slowest x86 processors.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from itertools import count
from statistics import median
from typing import Any

import work
from report import gigabytes, processor, show

BATCH = "per_device_train_batch_size"
FASTEST_TRL: dict[str, Any] = {BATCH: 1, "cache_implementation": "static"}
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
AVX2 |= {"MKL_ENABLE_INSTRUCTIONS": "AVX2", "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2"}
TRL_CANDIDATES = [{BATCH: size} for size in (1, 2, 4, 8)]


class Side:
    """A process that makes one update when asked, and sleeps otherwise."""

    def __init__(self, name: str, arguments: argparse.Namespace, options: dict[str, Any]) -> None:
        command = [sys.executable, __file__, "--serve", name, "--trl-options", json.dumps(options)]
        command += ["--work", arguments.work, "--dtype", arguments.dtype]
        command += ["--model", arguments.model, "--device", arguments.device]
        self._process = subprocess.Popen(
            [*command, "--tune"] if arguments.tune else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"} | (AVX2 if arguments.avx2 else {}),
        )
        self._name = name
        self.updates: list[dict[str, float]] = []
        self._read()

    def update(self) -> None:
        print(file=self._process.stdin, flush=True)
        self.updates.append(json.loads(self._read()))
        print(self._name, self.updates[-1], file=sys.stderr)

    def finish(self) -> dict[str, Any]:
        self._process.communicate()
        seconds = [update["seconds"] for update in self.updates[1:]]
        return self.updates[-1] | {"seconds": median(seconds), "all_seconds": seconds}

    def _read(self) -> str:
        assert self._process.stdout
        return self._process.stdout.readline() or sys.exit(f"the {self._name} side failed")


def serve(arguments: argparse.Namespace) -> None:
    import torch

    replies, sys.stdout = sys.stdout, sys.stderr
    clock: list[float] = []

    def before_update() -> None:
        if not clock:
            print("ready", file=replies, flush=True)
        if not sys.stdin.readline():
            sys.exit()
        clock.append(time.perf_counter())

    def after_update(counts: dict[str, float]) -> None:
        if on_a_gpu:
            torch.cuda.synchronize()
        memory = torch.cuda.max_memory_allocated() / 1e9 if on_a_gpu else gigabytes()
        figures = {"seconds": time.perf_counter() - clock[-1], "memory_gb": memory}
        figures["instructions"] = torch.backends.cpu.get_cpu_capability()
        print(json.dumps(figures | counts), file=replies, flush=True)

    turns, name, device = work.TURNS[arguments.work], arguments.model, arguments.device
    on_a_gpu = device != "cpu"
    if arguments.serve == "trl":
        import trl_side

        from parl.models.cpu import is_quick_at_bfloat16

        fastest = "bfloat16" if on_a_gpu or is_quick_at_bfloat16() else "float32"
        dtype = fastest if arguments.dtype == "auto" else arguments.dtype
        trl_side.run(turns, name, device, dtype, arguments.trl_options, before_update, after_update)
    else:
        import parl_side

        agent = parl_side.load_agent(turns, device, arguments.dtype, name)
        for number in count():
            before_update()
            after_update(parl_side.update(agent, number))


def compare(arguments: argparse.Namespace) -> dict[str, Any]:
    sides = [Side(name, arguments, arguments.trl_options) for name in ("parl", "trl")]
    for _ in range(1 + arguments.rounds):
        for side in sides:
            side.update()
    expected = work.PROMPTS * work.SAMPLES * work.TURN_TOKENS * work.TURNS[arguments.work]
    if any(update["trained_tokens"] != expected for side in sides for update in side.updates):
        sys.exit(f"a side did not train on exactly {expected} tokens")
    ours, theirs = (side.finish() for side in sides)
    return {
        "processor": processor(),
        "speedup": theirs["seconds"] / ours["seconds"],
        "memory_ratio": ours["memory_gb"] / theirs["memory_gb"],
        "parl": ours,
        "trl": theirs | {"options": arguments.trl_options},
    }


def tune(arguments: argparse.Namespace) -> dict[str, Any]:
    results = {}
    for options in TRL_CANDIDATES:
        side = Side("trl", arguments, options)
        for _ in range(1 + arguments.rounds):
            side.update()
        results[json.dumps(options)] = side.finish()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", choices=work.TURNS, default="reference")
    parser.add_argument("--dtype", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--model", default=work.MODEL)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--trl-options", type=json.loads, default=FASTEST_TRL, metavar="JSON")
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--serve", choices=["parl", "trl"], help=argparse.SUPPRESS)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if arguments.tune or arguments.work == "tools":
        work.PROMPTS = 1
    if arguments.serve:
        serve(arguments)
    else:
        show((tune if arguments.tune else compare)(arguments), arguments.json)


if __name__ == "__main__":
    main()
