"""The commands that write runs, under `kill -9`, a full disk, cut files and a second writer.

python benchmarks/faults.py [--kills 50] [--commands train export ...] [--small-disk DIR] [--json]

DIR is an empty file system of a few tens of megabytes, such as a tmpfs, which is filled up.
Without it, writes fail at a limit on a file's size. Commands run in forks, to spare the imports.
"""

import argparse
import json
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from random import Random

from report import show

_GEO = ["model.device=cpu", "train.updates=3", "train.tasks=1", "train.group_size=2"]
_GEO += ["train.validation_tasks=1", "train.checkpoint_every=1", "train.keep_checkpoints=2"]
_GEO += ["budget.critical_steps=2", "budget.turn_tokens=8", "eval.tasks=1", "budget.subagents=1"]
_GEO += ["budget.subagent_steps=1", "starter.from_scratch=false", "warm_start.episodes=1"]
_GEO += ["warm_start.updates=3", "warm_start.checkpoint_every=1"]
_ROUTER = ["input.encoder=", "input.size=8", "model.head_size=4", "specialists.count=2"]
_ROUTER += ["train.epochs=2", "specialists.epochs=1", "gates.epochs=1", "train.batch_size=2"]
_ROUTER += ["train.checkpoint_every=1"]
_TABLE = {"columns": [["Ann", "Bo"], ["1999", "2004"]], "types": ["person", "year"]}
_WEIGHTS = "checkpoints/last/model.safetensors"
_PRELOADED = ["parl.train.stages", "parl.evaluation.held_out", "parl.serving.export", "parl.router"]
_PRELOADED += ["parl.classic.training", "transformers.models.qwen3.modeling_qwen3", "torch._dynamo"]


@dataclass(frozen=True)
class Command:
    words: list[str]  # all but --out
    result: str  # a file that an unbroken run and a repeated one must have in common
    resumes: bool = True
    flag: str = "--out"
    is_repeatable: bool = True
    every: int = 1  # steps between its lines of metrics

    def at(self, out: Path) -> list[str]:
        return [*self.words, self.flag, str(out), *["--resume"] * self.resumes]


def commands(home: Path) -> dict[str, Command]:
    geo, router = ([f"--set={each}" for each in settings] for settings in (_GEO, _ROUTER))
    (tables := home / "tables.jsonl").write_text(json.dumps(_TABLE))
    (study := home / "study.toml").write_text("[arms.only]")
    run = str(home / "train")
    labelled = [f"--train={tables}", f"--val={tables}"]
    rl = ["rl", "PPO", "CartPole-v1", "--steps=1024", "--set=eval_every=256", "--set=envpool=false"]
    rl += ["--set=eval_episodes=1", "--set=checkpoint_seconds=0"]
    return {
        "train": Command(["train", "geo", *geo], _WEIGHTS),
        "warm-start": Command(["warm-start", "geo", *geo], _WEIGHTS),
        "router": Command(["router", "train", *labelled, *router], _WEIGHTS),
        "export": Command(["export", run], "subagent/model.safetensors", resumes=False),
        "report": Command(["report", run], "", resumes=False),
        "rl": Command(rl, _WEIGHTS, every=256),
        "rl-memory": Command(["rl", "DQN", *rl[2:], "--set=warm_up=900"], _WEIGHTS, every=256),
        "ablate": Command(["ablate", str(study), *geo], f"only/seed-0/{_WEIGHTS}"),
        "run": Command(["run", "Lyon?", f"--from={run}", "--json"], "", False, "--trace", False),
    }


class Process:
    def __init__(self, words: list[str], most_file_bytes: int = resource.RLIM_INFINITY) -> None:
        self._log, theirs = os.pipe()  # not a file, which could be as full as the disk
        sys.stdout.flush()
        self.id = os.fork()
        if self.id:
            os.close(theirs)
            return
        status = 70
        try:
            sys.stdout = sys.stderr = os.fdopen(theirs, "w", buffering=1)
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_file_bytes, most_file_bytes))
            sys.argv = ["parl", *words]
            import_module("parl.cli").main()
        except SystemExit as exit:
            status = int(exit.code or 0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def wait(self) -> str | None:
        """Its error message, if it had one. Any other failure is the fault that we look for."""
        with os.fdopen(self._log) as log:
            output = log.read()
        status = os.waitstatus_to_exitcode(os.waitpid(self.id, 0)[1])
        assert status in (0, -signal.SIGKILL) or (status == 1 and "error: " in output), output
        return output.partition("error: ")[2] if status == 1 else None


def _recovers(command: Command, out: Path, expected: bytes) -> str:
    message = Process(command.at(out)).wait()
    is_there = message and ("is not empty" in message or "already exists" in message)
    assert not message or (is_there and not command.resumes), message
    if command.flag == "--trace":
        assert json.loads(out.read_bytes())["orchestrator"]
    if not command.is_repeatable:
        return "a whole result"
    assert (out / command.result).read_bytes() == expected
    if command.result == _WEIGHTS:
        steps = [json.loads(line)["step"] for line in (out / "metrics.jsonl").open()]
        assert steps == [command.every * (n + 1) for n in range(len(steps))], steps
    return "same result"


def kills(command: Command, out: Path, expected: bytes, moments: list[float]) -> Iterator[str]:
    for moment in moments:
        process = Process(command.at(out))
        time.sleep(moment)
        os.kill(process.id, signal.SIGKILL)
        process.wait()
        yield _recovers(command, out, expected)
        _remove(out)


def full_disks(command: Command, out: Path, expected: bytes, disk: Path | None) -> Iterator[str]:
    for room in (0, 5_000, 60_000, 3_000_000, 8_000_000, 14_000_000):
        if disk:
            out, filler = disk / "out", disk / "filler"
            filler.write_bytes(bytes(shutil.disk_usage(disk).free - room))
            message = Process(command.at(out)).wait()
            filler.unlink()
        else:
            message = Process(command.at(out), room).wait()
        assert not message or "No space left" in message or "too large" in message, message
        yield _recovers(command, out, expected)
        _remove(out)


def cut_files(command: Command, whole: Path, out: Path, expected: bytes) -> Iterator[str]:
    """Each file of the last checkpoint in turn, and those that say what the run is."""
    last = (whole / "checkpoints/last").resolve().relative_to(whole.resolve())
    names = [last / path.name for path in (whole / last).iterdir()]
    for name in [*names, "run.json", "config.toml", "metrics.jsonl"]:
        shutil.copytree(whole, out, symlinks=True)
        os.truncate(out / name, (out / name).stat().st_size // 2)
        message = Process(command.at(out)).wait()
        if message and "move it away" in message:
            shutil.rmtree(out / last)
            yield f"a message, and then the {_recovers(command, out, expected)}"
        else:
            assert not message or str(out) in message, message
            yield "a message" if message else "not needed"
        _remove(out)


def two_writers(command: Command, out: Path, expected: bytes) -> Iterator[str]:
    for _ in range(3):
        for message in [process.wait() for process in [Process(command.at(out)) for _ in "ab"]]:
            causes = "another process", "is not empty", "already"
            assert not message or any(cause in message for cause in causes), message
        yield _recovers(command, out, expected)
        _remove(out)


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--commands", nargs="+")
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # threads do not survive a fork
    for module in _PRELOADED:
        import_module(module)
    figures, rng = {}, Random(0)
    with tempfile.TemporaryDirectory() as folder:
        home, out = Path(folder), Path(folder, "out")
        for name, command in commands(home).items():
            if name != "train" and name not in (arguments.commands or [name]):
                continue  # the others need train's run
            started = time.monotonic()
            assert not (message := Process(command.at(home / name)).wait()), message
            moments = [rng.uniform(0, time.monotonic() - started) for _ in range(arguments.kills)]
            if arguments.commands and name not in arguments.commands:
                continue
            expected = (home / name / command.result).read_bytes()
            faults = {
                "kill": kills(command, out, expected, moments),
                "full disk": full_disks(command, out, expected, arguments.small_disk),
                "cut file": cut_files(command, home / name, out, expected)
                if command.result == _WEIGHTS
                else (),
                "two writers": two_writers(command, out, expected),
            }
            figures[name] = {fault: dict(Counter(results)) for fault, results in faults.items()}
            print(name, figures[name], file=sys.stderr)
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
