"""What a command shows on standard error while it works."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from parl.rollout.observer import Observer


@contextmanager
def watching() -> Iterator[Observer]:
    from parl.display.bars import Bars

    display = Bars()
    with quietly(), display.bars:
        yield display.observe


@contextmanager
def quietly() -> Iterator[None]:
    """What users' functions print goes to standard error, where it cannot spoil the JSON.

    So does the output of the programs that they start, which write to the descriptor itself.
    """
    sys.stdout.flush()
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(output, 1)
        os.close(output)


@contextmanager
def interruptible(resumable: Path | None = None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        hint = f" Add --resume to continue {resumable} from its last checkpoint."
        print("Interrupted." + (hint if resumable else ""), file=sys.stderr)
        raise SystemExit(130) from None
