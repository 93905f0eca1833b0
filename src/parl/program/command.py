"""A command in any language as a program."""

import asyncio
import os
import shlex
import shutil
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from parl.errors import ParlError
from parl.program.rollout import Rollout
from parl.tasks.family import Task

_MOST_ANSWER_BYTES = 16 << 20
_QUOTED_BYTES = 4096


class CommandFailed(Exception):
    pass


@dataclass(frozen=True)
class Command:
    """It reads the question on standard input, and writes its answer to standard output."""

    line: str
    lead: str

    def __post_init__(self) -> None:
        if not shutil.which(name := next(iter(shlex.split(self.line)), "")):
            raise ParlError(f"program: there is no command {name!r}")

    async def __call__(self, task: Task, rollout: Rollout) -> str:
        # Files, since a pipe would stay open for as long as any process that the command left.
        with tempfile.TemporaryDirectory() as folder:
            given, question, output, errors = (Path(folder, n) for n in ("task.json", *"012"))
            given.write_bytes(to_json({**task.fields, "id": task.id}, fallback=str))
            question.write_text(task.question, encoding="utf-8")
            own = {"PARL_URL": rollout.address, "PARL_KEY": rollout.key, "PARL_TASK": str(given)}
            own |= {"OPENAI_BASE_URL": rollout.url(self.lead), "OPENAI_API_KEY": rollout.key}
            with question.open() as stdin, output.open("w") as stdout, errors.open("w") as stderr:
                process = await asyncio.create_subprocess_exec(
                    *shlex.split(self.line), env=os.environ | own, start_new_session=True,
                    stdin=stdin, stdout=stdout, stderr=stderr,
                )  # fmt: skip
            try:
                status = await process.wait()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
            if status:
                raise CommandFailed(f"exit status {status}: {_last_lines(errors)}")
            if output.stat().st_size > _MOST_ANSWER_BYTES:
                raise CommandFailed(f"its output is over {_MOST_ANSWER_BYTES:,} bytes")
            return output.read_text("utf-8", "replace").strip()


def _last_lines(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _QUOTED_BYTES, 0))
        return " ".join(file.read().decode(errors="replace").split())[-150:]
