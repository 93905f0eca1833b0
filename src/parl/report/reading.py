"""What a report shows of a run folder or of traces. A run may be writing meanwhile."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.episode import Episode
from parl.errors import ParlError
from parl.report import results
from parl.report.adapting import adapted
from parl.report.curves import classic_charts, plain_charts, swarm_charts
from parl.report.listing import EpisodeSet, listing
from parl.report.symptoms import find_symptoms
from parl.rollout.metrics import episode_metrics
from parl.runs.checkpoints import step_name
from parl.runs.folder import RunFolder
from parl.runs.settings import read_settings

MOST_READ = 5000  # episodes of one trace, or of a server's folder
_BUDGETS = ("critical_steps", "subagents", "tokens", "modelled_seconds")
_EMPTY: dict[str, Any] = {"headline": "", "verdict": "", "budget": {}, "rows": [], "symptoms": []}
_EMPTY |= {"charts": {}, "sets": [], "episodes": [], "unit": "update"}
_EMPTY |= {"comparison": "", "columns": {}}


def read_source(path: Path, share: float = 1.0) -> dict[str, Any]:
    """`share` is its part of the page's room for episodes."""
    if not path.exists():
        raise ParlError(f"there is no run folder or trace at {path}")
    files = sorted(path.glob("*.jsonl"), reverse=True) if path.is_dir() else [path]
    traces = _Traces()
    if path.is_dir() and (RunFolder(path).exists or not files):
        source = {"name": str(path)} | _read_run(RunFolder(path), traces, share)
    else:
        source = {"name": path.name} | _read_traces(path, files, traces, share)
    return _EMPTY | source | {"notices": traces.notices}


class _Traces:
    def __init__(self) -> None:
        self.notices: list[str] = []

    def read(self, *paths: Path) -> list[Episode]:
        return list(islice(chain.from_iterable(map(self._episodes, paths)), MOST_READ))

    def _episodes(self, path: Path) -> Iterator[Episode]:
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    if text := line.decode("utf-8-sig").strip():
                        yield Episode.from_json(text)
                except ValueError:
                    if line.endswith(b"\n"):
                        problem = f"{path}, line {number}: not an episode of a trace"
                        raise ParlError(problem) from None
                    self.notices.append(f"The last line of {path.name} is cut short, and left out.")


def _read_traces(
    path: Path, files: Sequence[Path], traces: _Traces, share: float
) -> dict[str, Any]:
    """A file that is named after a policy is that policy's. Of the others, the newest are read."""
    named = {file.stem: file for file in files if file.stem in results.POLICIES}
    sets = [
        EpisodeSet(name, "", policy, traces.read(named[name]))
        for name, policy in results.POLICIES.items()
        if name in named
    ]
    if others := traces.read(*(file for file in files if file.stem not in named)):
        sets.append(EpisodeSet("episode", "", "episodes", others))
    if not any(each.episodes for each in sets):
        raise ParlError(f"{path} has no episode")
    is_cut = any(len(each.episodes) == MOST_READ for each in sets)
    status = f"only the newest {MOST_READ:,} episodes were read" if is_cut else "traces"
    return {"status": status} | _results(results.measured(sets), "") | listing(sets, share)


def _read_run(folder: RunFolder, traces: _Traces, share: float) -> dict[str, Any]:
    command, lines = folder.manifest().get("command"), _metrics(folder.metrics)
    done = int(lines[-1]["step"]) if lines else 0
    if command not in ("train", "adapt", "rl"):
        return {
            "status": f"parl {command}, step {done:,}",
            "charts": plain_charts(lines),
            "unit": "step",
        }
    settings = read_settings(folder.config) if folder.config.exists() else {}
    if command == "rl":
        return _read_classic(settings, lines)
    total = settings.get("train.updates", done)
    status = f"{done:,} update{'s' * (done != 1)}"
    best = folder.checkpoints.progress().best_step
    step, validations = _validations(folder, traces, best)
    evaluation, rows = _evaluation(folder, best or 0)
    tests = _tests(folder, traces, best or 0) if rows else []
    compared = [own for own in validations if own.policy in (results.TRAINED, results.START)]
    validated = results.measured(compared)
    summary = _results(rows or validated, f"checkpoint {step_name((best or 0) if rows else step)}")
    if best == 0 and {row.policy for row in validated} == {results.TRAINED, results.START}:
        summary["headline"] = results.headline_without_a_gain(validated, step)
        summary["rows"] = list(map(asdict, [*validated, *rows]))
    before = next((own.episodes for own in validations if own.policy == results.START), [])
    return {
        "status": status if done >= total else f"unfinished: {done:,} of {total:,} updates",
        "verdict": evaluation.get("verdict", ""),
        "budget": {name: most for name in _BUDGETS if (most := settings.get(f"budget.{name}"))},
        "symptoms": [symptom._asdict() for symptom in find_symptoms(lines, settings)],
        "charts": swarm_charts([*_before_training(before), *lines]),
        **summary,
        **adapted(folder),
        **listing([*tests, *validations, *_last_group(folder, traces)], share),
    }


def _read_classic(settings: dict[str, Any], lines: Sequence[dict[str, float]]) -> dict[str, Any]:
    status = f"{settings.get('algorithm', 'parl rl')} on {settings.get('env_id', 'an environment')}"
    if not (evaluated := [line for line in lines if "eval_return" in line]):
        return {"status": f"{status}, not yet evaluated"}
    best, last = max(reversed(evaluated), key=lambda line: line["eval_return"]), evaluated[-1]
    headline = f"The best mean return is {best['eval_return']:,.1f}, at step {best['step']:,}."
    if best is not last:
        headline += f" The last is {last['eval_return']:,.1f}, at step {last['step']:,}."
    return {"status": status, "headline": headline, "charts": classic_charts(lines), "unit": "step"}


def _results(rows: Sequence[results.Row], checkpoint: str) -> dict[str, Any]:
    return {
        "rows": list(map(asdict, rows)),
        "headline": results.headline(rows, checkpoint),
        "comparison": results.against_single(rows),
    }


def _evaluation(folder: RunFolder, best: int) -> tuple[dict[str, Any], list[results.Row]]:
    """The closing one, unless training has since found a better checkpoint."""
    try:
        evaluation = json.loads(folder.evaluation.read_bytes())
        if evaluation["checkpoint"] == step_name(best):
            return evaluation, results.evaluated(evaluation, is_start_kept=not best)
    except (OSError, ValueError, LookupError, TypeError):
        pass
    return {}, []


def _tests(folder: RunFolder, traces: _Traces, best: int) -> list[EpisodeSet]:
    paths = {n: path for n in results.POLICIES if (path := folder.traces(f"test-{n}").get(best))}
    return [
        EpisodeSet(f"test-{name}", "test", label, traces.read(paths[name]))
        for name, label in results.labels_of(paths, is_start_kept=not best).items()
    ]


def _validations(
    folder: RunFolder, traces: _Traces, best: int | None
) -> tuple[int, list[EpisodeSet]]:
    """Those of the best checkpoint, of the start and of the last; and which stands for training.
    That is the last, if none has gained."""
    paths = folder.traces("validation")
    last = max(paths, default=0)
    chosen = best if best and best in paths else last
    names = {last: f"at update {last:,}", chosen: results.TRAINED, 0: results.START}
    return chosen, [
        EpisodeSet(f"validation-{step}", "validation", names[step], traces.read(paths[step]))
        for step in dict.fromkeys([chosen, 0, last])
        if step in paths
    ]


def _last_group(folder: RunFolder, traces: _Traces) -> list[EpisodeSet]:
    return [
        EpisodeSet(f"train-{step}", "train", f"at update {step:,}", traces.read(path))
        for step, path in list(folder.traces("train").items())[-1:]
    ]


def _before_training(episodes: Sequence[Episode]) -> list[dict[str, float]]:
    """The first validation as a line of metrics, which the run's file does not have."""
    if all(episode.score is None for episode in episodes):
        return []
    metrics = {
        name: value
        for name, value in episode_metrics(episodes).items()
        if value or name != "modelled_seconds"
    }
    if rewards := [episode.reward for episode in episodes if episode.reward is not None]:
        metrics["reward"] = fmean(rewards)
    return [{"step": 0} | {f"validation/{name}": value for name, value in metrics.items()}]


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
