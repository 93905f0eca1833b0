"""Measuring memory and printing figures."""

import json
import platform
import re
import resource
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.evaluation.intervals import bootstrap, wilson
from parl.runs.settings import flatten


def gigabytes(usage: resource.struct_rusage | None = None) -> float:
    """The peak resident memory of a process; by default, of this one."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def processor() -> str:
    about = Path("/proc/cpuinfo")
    named = about.exists() and re.search(r"model name\s*: (.*)", about.read_text())
    return named[1] if named else platform.processor()


def share(marks: Sequence[bool]) -> str:
    """With Wilson's 95% interval."""
    if not marks:
        return "none"
    low, high = wilson(marks)
    return f"{sum(marks) / len(marks):.2f} ({low:.2f} to {high:.2f}), {sum(marks)} of {len(marks)}"


def gain(differences: Sequence[float]) -> str:
    """The mean of paired differences, with its 95% bootstrap interval."""
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(fmean(differences), *bootstrap(differences))


def show(figures: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    for name, value in flatten(figures).items():
        print(f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}")
