"""Who hears of each update beside the metrics: warnings, and trackers such as TensorBoard."""

import inspect
import logging
import os
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from parl.config.context import TrainingRun
from parl.errors import require
from parl.files import atomic
from parl.report.symptoms import UPDATES, find_symptoms
from parl.runs.settings import flatten
from parl.swarm.event_loop import run_to_end
from parl.swarm.secrets import without_secrets
from parl.swarm.tools import name_of
from parl.tasks.naming import resolve_taking


class Trackers:
    """Made before training starts, so that a wrong name shows at once."""

    def __init__(self, run: TrainingRun) -> None:
        settings, self._folder = run.settings.track, run.out.path / "tensorboard"
        self._callbacks: list[Callable[..., Any]] = [
            resolve_taking("track.callbacks", name, run.given, "step", "metrics")
            for name in settings.callbacks
        ]
        if settings.tensorboard:
            require("tensorboard", extra="tensorboard")
            self._callbacks.append(self._to_tensorboard)
        if settings.wandb:
            require("wandb", extra="wandb")
            self._callbacks.append(self._to_wandb)
        self._run = run
        self._writer: Any = None
        self._wandb: Any = None
        self._settings = flatten(run.settings.model_dump())
        self._recent: deque[Mapping[str, float]] = deque(maxlen=UPDATES)
        self._warned: set[str] = set()

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        """A tracker that fails costs a warning, and never the run."""
        self._recent.append(metrics)
        for name, seen, remedy in find_symptoms(list(self._recent), self._settings):
            self._warn_once(name, f"{name} at update {step}. {seen} {remedy}")
        for callback in self._callbacks:
            try:
                if inspect.iscoroutine(result := callback(step, dict(metrics))):
                    run_to_end(result)
            except Exception as error:
                name = name_of(callback)
                self._warn_once(name, f"{name} failed at update {step}: {error!r}")

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        if self._wandb:
            self._wandb.finish()

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            logging.getLogger("parl").warning(message)

    def _to_tensorboard(self, step: int, metrics: Mapping[str, float]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # Purging hides the updates that a resumed run does again.
        self._writer = self._writer or SummaryWriter(self._folder, purge_step=step)
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def _to_wandb(self, step: int, metrics: Mapping[str, float]) -> None:
        if not self._wandb:
            self._wandb = _wandb_run(self._run, self._settings)
            # Its own step may only rise, and a resumed run does some updates again.
            self._wandb.define_metric("*", step_metric="update")
        self._wandb.log({"update": step, **metrics})


def _wandb_run(run: TrainingRun, settings: Mapping[str, Any]) -> Any:
    """The same one when training resumes. It gets no console output, which may quote a task."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # which goes to a third party
    import wandb

    if not (kept := run.out.path / "wandb-id").exists():
        atomic.write_text(kept, secrets.token_hex(8))
    entity, _, project = run.settings.track.wandb.rpartition("/")
    return wandb.init(
        entity or None,
        project,
        id=kept.read_text(encoding="utf-8"),
        name=run.out.path.resolve().name,
        config={k: without_secrets(v) if isinstance(v, str) else v for k, v in settings.items()},
        resume="allow",
        reinit="create_new",
        settings=wandb.Settings(console="off", quiet=True, save_code=False, x_disable_meta=True),
    )
