"""Training and evaluating a study's runs, each in a run folder of its own."""

import json
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from itertools import islice, repeat
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.ablation.study import Run, SharedStart
from parl.config.context import RunContext, find_run, plan_run
from parl.config.moved import task_digests
from parl.config.recipes import load_settings
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.evaluation.held_out import evaluate
from parl.files import atomic
from parl.rollout.family import family_of
from parl.rollout.observer import Observer, unobserved
from parl.rollout.reward_terms import load_reward_terms
from parl.runs.folder import RunFolder
from parl.runs.migrations import EARLIER_DEFAULTS, migrated
from parl.runs.settings import flatten, traits_of
from parl.tasks.naming import resolve_function
from parl.traits import Trait

_MARKER = "study.json"
_RESULT = "result.json"


@dataclass(frozen=True)
class Result:
    """A finished run's evaluation by kind of task, and the share of episodes left out of it."""

    kinds: dict[str, Any]
    unscored: float


def run_all(
    runs: Sequence[Run], out: Path, resume: bool, jobs: int = 1, observe: Observer = unobserved
) -> None:
    _check_usable(out, resume)
    # Every arm's first seed comes first, so that an unfinished study already compares them.
    waiting = sorted((run for run in runs if result_of(run, out) is None), key=lambda r: r.seed)
    for run in waiting:
        _check_can_run(run, out, jobs)
    for run in {run.arm: run for run in waiting}.values():
        _check_loads(run)
    atomic.write_text(out / _MARKER, json.dumps({"format": 1}) + "\n")
    if start := next((run.start for run in waiting if run.start), None):
        _warm_start(start, out, observe)
    done = len(runs) - len(waiting)
    observe("runs", done, len(runs), {})
    finished = _in_processes(waiting, out, jobs) if jobs > 1 else map(_run, waiting, repeat(out))
    for count, _ in enumerate(finished, done + 1):
        observe("runs", count, len(runs), {})


def result_of(run: Run, out: Path) -> Result | None:
    """None unless the run has finished with the settings that its arm has now."""
    try:
        result = json.loads((run.folder(out) / _RESULT).read_bytes())
        is_current = _decisive(result["of"]) == _decisive(now := _identity(run))
        is_current &= result["of"].get("tasks", now["tasks"]) == now["tasks"]
        return Result(result["kinds"], result["unscored"]) if is_current else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def _check_usable(out: Path, resume: bool) -> None:
    if (out / _MARKER).exists():
        if not resume:
            raise ParlError(
                f"{out} already holds a study; add --resume to continue it, or choose another --out"
            )
    elif out.is_file() or any(path.suffix != atomic.PARTIAL for path in out.glob("*")):
        raise ParlError(f"{out} is not empty and holds no study; choose another --out")


def _check_can_run(run: Run, out: Path, jobs: int) -> None:
    if run.script or run.untrained:
        return
    # A shared start is not there until the first run begins.
    overrides = run.overrides_in(out) if RunFolder(run.folder(out)).exists else run.overrides
    wanted = load_settings(run.recipe, overrides)
    if jobs > 1 and wanted.sampler.server != "local":
        raise ParlError("runs would overwrite each other's weights on the server; use --jobs 1")
    if jobs > 1 and wanted.cluster.gpus and not wanted.cluster.address:
        raise ParlError("each run's own cluster would take the same GPUs; use --jobs 1")
    # A run keeps the settings that it was started with, also those that its arm has since lost.
    kept = plan_run("train", run.recipe, overrides, run.folder(out), resume=True).settings
    before, folder = flatten(kept.model_dump()), RunFolder(run.folder(out))
    if folder.config.exists():  # a stretched run has annealed twice, and compares with no other
        before["train.updates"] = load_settings(str(folder.config)).train.updates
    for key, value in flatten(wanted.model_dump()).items():
        is_older = key in EARLIER_DEFAULTS and before[key] == EARLIER_DEFAULTS[key]
        if value != before.get(key) and not is_older:
            raise ParlError(
                f"{run.folder(out)} was started with {key} = {before.get(key)!r}, and its arm "
                f"now has {value!r}; rename the arm, or choose another --out"
            )


def _check_loads(run: Run) -> None:
    """A wrong name of a file or a function shows now, not after hours of other arms."""
    settings = load_settings(run.recipe, run.overrides)
    try:
        family_of(RunContext(settings))
        load_reward_terms(settings.reward, {})
    except ParlError as error:
        raise ParlError(f"the arm {run.arm}: {error}") from None


def _decisive(identity: dict[str, Any]) -> dict[str, Any]:
    # Validated, so that a setting which is newer than the result has its default.
    settings = Settings.model_validate(identity["settings"])
    values = migrated({"script": identity["script"]} | flatten(settings.model_dump()))
    values |= {name: identity.get(name, False) for name in ("untrained", "shares_warm_start")}
    return {k: v for k, v in values.items() if Trait.HOUSEKEEPING not in traits_of(Settings, k)}


def _identity(run: Run) -> dict[str, Any]:
    settings = load_settings(run.recipe, run.overrides)
    return {
        "script": run.script,
        "untrained": run.untrained,
        "shares_warm_start": bool(run.start),
        "settings": settings.model_dump(),
        "tasks": task_digests(settings),
    }


def _warm_start(start: SharedStart, out: Path, observe: Observer) -> None:
    from parl.train.sft.warm_start import warm_start

    folder = start.folder(out)
    warm_start(plan_run("warm-start", start.recipe, start.overrides, folder, resume=True), observe)


def _run(run: Run, out: Path) -> None:
    from parl.train.stages import train

    folder, overrides = run.folder(out), run.overrides_in(out)
    try:
        if run.script or run.untrained:
            only = resolve_function("script", run.script, {}) if run.script else "start"
            evaluation = evaluate(RunContext(load_settings(run.recipe, overrides)), only=only)
        else:
            train(plan_run("train", run.recipe, overrides, folder, resume=True))
            # The best checkpoint would hide a policy that slides back as its rewards anneal.
            evaluation = evaluate(find_run(str(folder), "last"), only="trained")
    except ParlError as error:
        raise ParlError(f"{run.arm}, seed {run.seed}: {error}") from error
    (policy,) = evaluation.episodes
    result = {
        "of": _identity(run),
        "kinds": evaluation.summary()["policies"][policy],
        "unscored": fmean(episode.score is None for episode in evaluation.episodes[policy]),
    }
    atomic.write_text(folder / _RESULT, json.dumps(result) + "\n")


def _in_processes(runs: Sequence[Run], out: Path, jobs: int) -> Iterator[None]:
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (jobs,))
    others, waiting = set(multiprocessing.active_children()), iter(runs)
    running: set[Future[None]] = set()
    try:
        # None is queued ahead, or an interrupted worker would go on to it.
        while running := running | {
            pool.submit(_run, run, out) for run in islice(waiting, jobs - len(running))
        }:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    except BrokenProcessPool:
        raise ParlError(
            "a run's process died, perhaps for lack of memory; add --resume, with fewer --jobs"
        ) from None
    finally:
        if running:  # their checkpoints are whole, and --resume goes on from them
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
        pool.shutdown()


def _start_worker(jobs: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command stops its workers itself
    import torch

    torch.set_num_threads(max(torch.get_num_threads() // jobs, 1))
