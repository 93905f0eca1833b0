"""The run folder: who may write to it, and what it holds."""

import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import tomli_w

from parl.errors import ParlError
from parl.files import atomic
from parl.runs.checkpoints import Checkpoints, step_name

FORMAT = 4
_MANIFEST = "run.json"
_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.jsonl"
        self.teacher = path / "teacher.jsonl"
        self.spending = path / "spending.json"
        self.evaluation = path / "evaluation.json"
        self.report = path / "report.html"
        self.checkpoints = Checkpoints(path / "checkpoints")

    @property
    def exists(self) -> bool:
        return (self.path / _MANIFEST).is_file()

    @property
    def single_baseline(self) -> "RunFolder":
        """Where a run that trains both policies keeps the single agent's."""
        return RunFolder(self.path / "single")

    @property
    def has_begun(self) -> bool:
        """Whether anything in it, or in its warm start, rests on its settings."""
        patterns = "**/checkpoints/step-*", f"**/{self.metrics.name}", f"**/{self.teacher.name}"
        return any(any(self.path.glob(pattern)) for pattern in patterns)

    def manifest(self) -> dict[str, Any]:
        """The format version, the command that made the run, and its overrides. Since format 2,
        also the `places` where the folder has been, digests of its `tasks`, and whether it
        began on a CPU that `rounds_products` to bfloat16."""
        if not self.exists:
            raise ParlError(f"{self.path} is not a run folder: it has no {_MANIFEST}")
        try:
            manifest: dict[str, Any] = json.loads((self.path / _MANIFEST).read_bytes())
            is_newer = manifest["format"] > FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise ParlError(f"{self.path / _MANIFEST} is damaged: {error!r}") from None
        if is_newer:
            raise ParlError(
                f"{self.path} has format {manifest['format']}, and this parl reads up to "
                f"{FORMAT}; upgrade parl"
            )
        return manifest

    def follow(self, path: Path) -> Path:
        """Where a file is that has moved together with this folder. Any other stays as named."""
        places = self.manifest().get("places", []) if self.exists and not path.exists() else []
        relative = (os.path.relpath(path, place) for place in reversed(places))
        moved = (Path(os.path.normpath(self.path.resolve() / name)) for name in relative)
        return next(filter(Path.exists, moved), path)

    def check_usable(self, command: str, resume: bool) -> None:
        """Refuse a folder in which a run of `command` would overwrite something."""
        if self.exists:
            if not resume:
                raise ParlError(
                    f"{self.path} already holds a run; add --resume to continue it, "
                    "or choose another --out"
                )
            if (made_by := self.manifest().get("command")) != command:
                raise ParlError(f"{self.path} was made by `parl {made_by}`, not `parl {command}`")
        elif self.path.is_file():
            raise ParlError(f"{self.path} is a file; --out needs a folder")
        elif any(p.name != _LOCK and p.suffix != atomic.PARTIAL for p in self.path.glob("*")):
            raise ParlError(f"{self.path} is not empty and holds no run; choose another --out")

    @contextmanager
    def claim(
        self, command: str, resume: bool, overrides: Mapping[str, Any], **more: Any
    ) -> Iterator[None]:
        """Be the folder's only writer."""
        self.check_usable(command, resume)
        with atomic.sole_writer(self.path / _LOCK, self.path):
            self.check_usable(command, resume)  # another process may have finished meanwhile
            is_new = not self.exists
            manifest = {} if is_new else self.manifest()
            places = dict.fromkeys([*manifest.get("places", []), str(self.path.resolve())])
            manifest |= {"format": FORMAT, "command": command, "overrides": dict(overrides)}
            manifest |= more | {"places": list(places)}
            atomic.write_text(self.path / _MANIFEST, json.dumps(manifest) + "\n")
            try:
                yield
            except ParlError:
                # A run that failed before its first update must not block the corrected command.
                kept = (self.metrics.name, self.teacher.name, self.spending.name)
                if is_new and not any(path.name in kept for path in self.path.rglob("*")):
                    self._empty()
                raise

    def _empty(self) -> None:
        for path in self.path.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != _LOCK:
                path.unlink()

    def write_config(self, settings: Mapping[str, Any]) -> None:
        atomic.write_text(self.config, tomli_w.dumps(settings))

    def write_evaluation(
        self, summary: Mapping[str, Any], traces: Mapping[str, Iterable[str]]
    ) -> None:
        """With each policy's episodes, in place of those of any earlier evaluation."""
        for earlier in self.path.glob("traces/step-[0-9]*-test-*.jsonl"):
            earlier.unlink()
        for policy, lines in traces.items():
            self.write_trace(self.checkpoints.progress().best_step or 0, f"test-{policy}", lines)
        atomic.write_text(self.evaluation, json.dumps(summary, indent=2) + "\n")

    def append_metrics(self, line: Mapping[str, Any]) -> None:
        """A number that is not finite stops the run here, before its checkpoint."""
        for name, value in line.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise ParlError(
                    f"{name} is {value} at step {line['step']}, so training stopped with its "
                    "checkpoints intact; try a lower learning rate"
                )
        with atomic.writing(self.metrics), self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")
            # On disk before the checkpoint that follows it.
            file.flush()
            os.fsync(file.fileno())

    def read_metrics(self) -> list[dict[str, Any]]:
        """Of a run that is being written, after `rewind`."""
        lines = self.metrics.read_bytes().splitlines() if self.metrics.exists() else []
        return list(map(json.loads, lines))

    def write_trace(self, step: int, name: str, lines: Iterable[str]) -> None:
        write_trace(self.path / "traces" / f"{step_name(step)}-{name}.jsonl", lines)

    def traces(self, name: str) -> dict[int, Path]:
        """By update, in order."""
        found = sorted(self.path.glob(f"traces/step-[0-9]*-{name}.jsonl"))
        return {int(path.name.split("-")[1]): path for path in found}

    def rewind(self, step: int) -> None:
        """Drop the metrics and traces of the updates after `step`, which will be run again."""
        if self.metrics.exists():
            with self.metrics.open("r+b") as file:
                whole = (line for line in islice(file, step) if line.endswith(b"\n"))
                file.truncate(sum(map(len, whole)))
        for trace in self.path.glob("traces/step-[0-9]*-*.jsonl"):
            if int(trace.name.split("-")[1]) > step:
                trace.unlink()


def write_trace(path: Path, lines: Iterable[str]) -> None:
    write_private(path, "".join(f"{line}\n" for line in lines))


def write_private(path: Path, text: str) -> None:
    """What quotes questions or tools' results can be read by its owner alone."""
    with atomic.writing(path), atomic.new_file(path) as file:
        Path(file.name).chmod(0o600)
        file.write(text.encode())
