"""What a report shows of a run folder or a trace. A run may be writing meanwhile."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.episode import Episode
from parl.errors import ParlError
from parl.report.curves import plain_charts, swarm_charts
from parl.report.symptoms import find_symptoms
from parl.report.timelines import timeline
from parl.runs.checkpoints import step_name
from parl.runs.folder import RunFolder
from parl.runs.settings import read_settings

_TASKS_OF_A_KIND = 4
_MOST_TASKS = 24


def read_source(path: Path) -> dict[str, Any]:
    """A folder that is no run holds traces, of which the newest come first."""
    files = sorted(path.glob("*.jsonl"), reverse=True) if path.is_dir() else [path]
    if path.is_dir() and (RunFolder(path).exists or not files):
        return _read_run(RunFolder(path))
    episodes = list(islice(chain.from_iterable(map(_episodes, files)), _MOST_TASKS + 1))
    if not episodes:
        raise ParlError(f"{path} has no episode")
    shown = [_task(episode, [timeline(episode, "Episode")]) for episode in episodes[:_MOST_TASKS]]
    status = f"the first {_MOST_TASKS} episodes" if episodes[_MOST_TASKS:] else "a trace"
    empty: dict[str, Any] = {"symptoms": [], "verdict": None, "charts": {}}
    return {"name": path.name, "status": status, "tasks": shown} | empty


def _read_run(folder: RunFolder) -> dict[str, Any]:
    command, lines = folder.manifest().get("command"), _metrics(folder.metrics)
    done = lines[-1]["step"] if lines else 0
    run: dict[str, Any] = {"name": str(folder.path), "symptoms": [], "verdict": None, "tasks": []}
    if command != "train":
        return run | {"status": f"parl {command}, step {done:,}", "charts": plain_charts(lines)}
    settings = read_settings(folder.config) if folder.config.exists() else {}
    total = settings.get("train.updates", done)
    moments = _before_and_after(folder)
    symptoms = find_symptoms(lines, settings)
    return run | {
        "status": f"{done:,} updates"
        if done >= total
        else f"unfinished: {done:,} of {total:,} updates",
        "symptoms": [symptom._asdict() for symptom in symptoms],
        "verdict": _evaluated(folder) or _validated(moments),
        "charts": swarm_charts(lines),
        "tasks": _side_by_side(moments),
    }


def _metrics(path: Path) -> list[dict[str, float]]:
    lines = []
    for number, text in enumerate(_whole_lines(path) if path.exists() else (), start=1):
        try:
            line = json.loads(text)
            numbers = {
                k: v for k, v in line.items() if type(v) in (int, float) and math.isfinite(v)
            }
            lines.append(numbers | {"step": numbers["step"]})
        except (ValueError, LookupError, AttributeError):
            raise ParlError(f"{path}, line {number}: not a line of metrics") from None
    return lines


def _whole_lines(path: Path) -> Iterator[bytes]:
    """The last may still be being written."""
    with path.open("rb") as file:
        yield from (line for line in file if line.endswith(b"\n") and line.strip())


def _episodes(path: Path) -> Iterator[Episode]:
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                if text := line.decode("utf-8-sig").strip():
                    yield Episode.from_json(text)
            except ValueError:
                raise ParlError(f"{path}, line {number}: not an episode of a trace") from None


def _before_and_after(folder: RunFolder) -> dict[str, list[Episode]]:
    """The validations before training and at the best checkpoint, or the last if none gained."""
    traces = {
        int(p.name.split("-")[1]): p for p in folder.path.glob("traces/step-*-validation.jsonl")
    }
    best = folder.checkpoints.progress().best_step
    steps = (
        sorted({min(traces), best if best and best in traces else max(traces)}) if traces else []
    )
    return {
        f"After update {step:,}" if step else "Before training": list(_episodes(traces[step]))
        for step in steps
    }


def _evaluated(folder: RunFolder) -> dict[str, Any] | None:
    """The closing evaluation, unless training has since found a better checkpoint."""
    try:
        evaluation = json.loads(folder.evaluation.read_bytes())
        if evaluation["checkpoint"] != step_name(folder.checkpoints.progress().best_step or 0):
            return None
        rows = [
            _row(policy, kind, row["score"], row["critical_steps"], row["subagents"], row["tasks"])
            | {"seconds": row.get("modelled_seconds")}
            for policy, kinds in evaluation["policies"].items()
            for kind, row in kinds.items()
        ]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return {"source": "held-out test tasks", "rows": rows}


def _validated(moments: dict[str, list[Episode]]) -> dict[str, Any] | None:
    rows = []
    for title, episodes in reversed(moments.items()):
        for kind in dict.fromkeys(episode.kind for episode in episodes):
            if own := [e for e in episodes if e.kind == kind and e.score is not None]:
                score = fmean(episode.score or 0.0 for episode in own)
                steps = fmean(episode.orchestrator.critical_steps for episode in own)
                subagents = fmean(len(episode.orchestrator.descendants) for episode in own)
                seconds = fmean(episode.orchestrator.modelled_seconds for episode in own)
                row = _row(title.lower(), kind, score, steps, subagents, len(own))
                rows.append(row | {"seconds": seconds or None})  # which format 1 lacks
    return {"source": "validation tasks", "rows": rows} if rows else None


def _row(*values: Any) -> dict[str, Any]:
    return dict(
        zip(("policy", "kind", "score", "steps", "subagents", "tasks"), values, strict=True)
    )


def _side_by_side(moments: dict[str, list[Episode]]) -> list[dict[str, Any]]:
    """The tasks that every one of the validations has."""
    by_task = [{(e.task_id, e.orchestrator.prompt): e for e in each} for each in moments.values()]
    shared = (key for own in by_task[:1] for key in own if key in by_task[-1])
    tasks: list[dict[str, Any]] = []
    shown = Counter[str]()
    for episodes in ([own[key] for own in by_task] for key in shared):
        shown[episodes[0].kind] += 1
        if shown[episodes[0].kind] <= _TASKS_OF_A_KIND and len(tasks) < _MOST_TASKS:
            tasks.append(_task(episodes[0], list(map(timeline, episodes, moments))))
    return tasks


def _task(episode: Episode, timelines: list[dict[str, Any]]) -> dict[str, Any]:
    return {"kind": episode.kind, "episodes": timelines}
