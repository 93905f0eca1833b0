"""A run of `parl router train`. A step is an epoch, which depends only on the seed, its number
and the checkpointed state."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from parl.errors import ParlError
from parl.router import storage
from parl.router.columns import END_TOKEN, Columns, filled_columns
from parl.router.evaluation import Exam, predict_each
from parl.router.families import find_families
from parl.router.features import Features
from parl.router.labels import Labels
from parl.router.learners import Batch, Pretraining, RouterLearner, Routing, Specializing
from parl.router.network import Layout, Network
from parl.router.recall import Recall
from parl.router.self_labels import self_labelled
from parl.router.settings import RouterSettings
from parl.router.tables import TASKS, Table
from parl.runs.folder import RunFolder

Observer = Callable[[str, int, int, Mapping[str, float]], None]
_FITTED_CELLS = 12_000
_LEAST_UPDATES = 16  # in an epoch, so that a few tables are learned as well as many
_FOLDS = 5
_KEPT_CHECKPOINTS = 2


class _Stage(NamedTuple):
    name: str
    epochs: int
    new_learner: Callable[[], RouterLearner]


def train(
    folder: RunFolder,
    settings: RouterSettings,
    tables: Sequence[Table],
    validation: Sequence[Table],
    features: Features,
    observe: Observer,
) -> None:
    """Trains, or goes on, in a folder that has been claimed."""
    checkpoints, cells = folder.checkpoints, settings.input.cells
    progress, digest = checkpoints.progress(), _digest([*tables, *validation])
    _seed(settings, 0)
    if progress.step:
        network = storage.load_network(checkpoints.find("last"), settings, features)
        if network.layout.tables_digest != digest:
            raise ParlError(f"{folder.path} was started with other training or validation tables")
        data = _labelled(_read(tables, network.labels, features, settings, observe))
    else:
        network, data = _new_network(settings, tables, digest, features, observe)
    checkpoints.tidy(_KEPT_CHECKPOINTS)
    folder.rewind(progress.step)
    reading = _reporting(observe, "reading validation")
    exam = Exam(validation, Columns.of(validation, features, cells, reading), network.labels)

    stages, before = _stages(network, settings), 0
    for stage in stages:
        done = progress.step - before
        before += stage.epochs
        if done >= stage.epochs:
            continue
        learner = stage.new_learner()
        if done:
            storage.load_optimizer(learner, checkpoints.find("last"))
        for epoch in range(done, stage.epochs):
            step, started = progress.step + 1, time.monotonic()
            _seed(settings, step)
            metrics = _epoch(learner, data, epoch, stage.epochs)
            value = None
            if not isinstance(learner, Specializing):
                prediction = predict_each(network, exam.columns)
                network.temperature.fill_(exam.best_temperature(prediction))
                marks = exam.marks(network.in_tables(prediction, exam.columns.places))
                metrics |= {f"validation/{name}": mark for name, mark in marks.items()}
                value = _merit(marks, settings, network) if stage is stages[-1] else None
                if isinstance(learner, Pretraining):
                    network.keep_if_best_alone(marks["macro_f1"])
            metrics["seconds"] = time.monotonic() - started
            progress = progress.after(step, value)
            folder.append_metrics({"step": step, "stage": stage.name} | metrics)
            if step % settings.train.checkpoint_every == 0 or step in (
                sum(each.epochs for each in stages),
                progress.best_step,
            ):
                checkpoints.save(progress, partial(storage.save, learner), _KEPT_CHECKPOINTS)
            peers = [each for each in stages if each.name == stage.name]
            shown = peers.index(stage) * stage.epochs + epoch + 1
            observe(stage.name, shown, len(peers) * stage.epochs, metrics)


def _stages(network: Network, settings: RouterSettings) -> list[_Stage]:
    stages = [_Stage("primary", settings.train.epochs, partial(Pretraining, network, settings))]
    for number in range(count := len(network.layout.families)):
        learner = partial(Specializing, network, settings, number)
        stages.append(_Stage("specialists", settings.specialists.epochs, learner))
    routing = _Stage("gates", settings.gates.epochs, partial(Routing, network, settings))
    return [*stages, routing] if count else stages


def _epoch(learner: RouterLearner, data: Batch, epoch: int, epochs: int) -> dict[str, float]:
    size = learner.settings.train.batch_size
    count = max(len(data.targets) // size, _LEAST_UPDATES)
    lines = []
    for update, rows in enumerate(_shuffled(len(data.targets), size, count)):
        batch = Batch(data.columns[rows], data.targets[rows])
        lines.append(learner.learn(batch, (epoch + update / count) / epochs))
    metrics = {name: fmean(line[name] for line in lines) for name in lines[0]}
    weights = learner.model.parameters()
    if not (all(map(math.isfinite, metrics.values())) and all(w.isfinite().all() for w in weights)):
        raise ParlError("the loss is no longer a number; try a lower train.learning_rate")
    return metrics


def _shuffled(rows: int, size: int, count: int) -> Iterator[torch.Tensor]:
    order = torch.cat([torch.randperm(rows) for _ in range(math.ceil(size * count / rows))])
    yield from order.split(size)[:count]


def _merit(marks: Mapping[str, float], settings: RouterSettings, network: Network) -> float:
    """Macro-F1, less a point for each hundredth of the specialists that is over the limit."""
    count = len(network.layout.families)
    allowed = max(settings.gates.most_active * count, 1)
    return marks["macro_f1"] - max(marks["active_specialists"] - allowed, 0) / max(count, 1)


def _new_network(
    settings: RouterSettings,
    tables: Sequence[Table],
    digest: str,
    features: Features,
    observe: Observer,
) -> tuple[Network, Batch]:
    labels, cells = Labels.found_in(tables, settings.train.self_label), settings.input.cells
    columns = filled_columns(tables, cells)
    observe("fitting features", 0, 1, {})
    features.fit([columns[n] for n in torch.randperm(len(columns))[: _FITTED_CELLS // cells]])
    observe("fitting features", 1, 1, {})
    whole = _read(tables, labels, features, settings, observe)
    data = _labelled(whole)
    tokens = data.columns.tokens()
    count = min(settings.specialists.count, len(labels))
    families = find_families(tokens[:, END_TOKEN], data.targets, count) if count else []
    sizes = [int(data.targets[:, family].any(dim=1).sum()) for family in families]
    capacities = [Recall.capacity(size, len(tokens)) for size in sizes]
    _seed(settings, 0)  # so that the primary starts the same with any number of specialists
    network = Network(settings, Layout(labels.by_task, families, capacities, digest), features)
    for number in range(count):
        network.specialist(number).recall.fit(tokens, data.targets * network.is_own(number))
    if network.neighbours:
        network.neighbours.fit(
            _held_out_votes(whole, settings), whole.targets, whole.columns.places
        )
    return network, data


def _held_out_votes(whole: Batch, settings: RouterSettings) -> torch.Tensor:
    """For each training column, those of one memory of all labels that has not seen its table.

    A memory that lacks only the column would pass its label on to its neighbours.
    """
    tokens, votes = whole.columns.tokens(), torch.zeros_like(whole.targets)
    folds = (whole.columns.places == 0).cumsum(dim=0) % _FOLDS
    for fold in folds.unique():
        held = folds == fold
        if whole.targets[~held].any():
            recall = Recall.of(tokens[~held], whole.targets[~held], settings.input)
            votes[held] = recall.in_parts(tokens[held])
    return votes


def _read(
    tables: Sequence[Table],
    labels: Labels,
    features: Features,
    settings: RouterSettings,
    observe: Observer,
) -> Batch:
    reading = _reporting(observe, "reading tables")
    columns = Columns.of(tables, features, settings.input.cells, reading)
    targets = labels.targets(tables)
    if task := settings.train.self_label:
        _seed(settings, 0)  # so that a resumed run labels them the same
        hints = Labels.of(tables, set(TASKS) - {task}).targets(tables)
        targets = self_labelled(columns.tokens(), targets, hints, settings.input)
        if task == "relation":
            targets[columns.places == 0] = 0
    return Batch(columns, targets)


def _labelled(whole: Batch) -> Batch:
    rows = whole.targets.any(dim=1)
    return Batch(whole.columns[rows], whole.targets[rows])


def _reporting(observe: Observer, phase: str) -> Callable[[int, int], None]:
    return lambda done, total: observe(phase, done, total, {})


def _seed(settings: RouterSettings, step: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence([settings.seed, step]).generate_state(1)[0]))


def _digest(tables: Sequence[Table]) -> str:
    return hashlib.sha256(ascii([(t.columns, t.labels) for t in tables]).encode()).hexdigest()
