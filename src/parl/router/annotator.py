"""Training, loading and using an annotator of table columns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from parl.errors import ParlError
from parl.files.sampled import MAX_COLUMNS, Sample, sample_columns, sample_table
from parl.files.text import as_text
from parl.router import storage, training
from parl.router.columns import Columns
from parl.router.doubt import LEAST_CONFIDENCE, Doubt
from parl.router.evaluation import Exam, check_known, predict
from parl.router.labels import Labels
from parl.router.network import Network
from parl.router.settings import COMMAND, RouterSettings, run_settings, settings_for
from parl.router.tables import Source, Table, read_tables
from parl.runs.folder import RunFolder

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Annotation:
    """The labels that an `Annotator` predicts for one column.

    A label is None where the model has not learned that task, or the column is empty.

    Attributes:
        column: Its position, from 1.
        name: Its header, or empty text.
        type: What its cells are.
        relation: How it relates to the first column, which has none itself.
        confidence: The calibrated chance that all its labels are right.
        specialists: The names of those that were consulted for it.
        unsure: Whether the labels are only a guess, because the confidence is under a half, or
            the column is unlike those that the model learned from.

    Example:
        >>> from parl.router import Annotation
        >>> found = Annotation(2, "Country", "country", "located in", 0.93, specialists=[])
        >>> f"{found.name}: {found.type} ({found.confidence:.0%})"
        'Country: country (93%)'
    """

    column: int
    name: str
    type: str | None
    relation: str | None
    confidence: float | None
    specialists: list[str]
    unsure: bool = False


class Annotator:
    """A model that labels a table's columns with their types and their relations to the first.

    Make one with `train` or `load`, which supply the constructor's arguments.

    Args:
        network: The trained router and specialists.
        settings: Those of the run that trained it.

    Example::

        from parl.router import Annotator

        annotator = Annotator.train("train.jsonl", "val.jsonl", "runs/columns")
        for found in annotator.annotate([["Lyon", "Graz"], ["France", "Austria"]]):
            print(found.column, found.type, found.confidence)
    """

    def __init__(self, network: Network, settings: RouterSettings) -> None:
        """Use `train` or `load`."""
        self._network, self._cells = network, settings.input.cells
        self._doubt = Doubt(network)

    @classmethod
    def train(
        cls,
        train: Source,
        val: Source,
        out: PathLike,
        settings: Mapping[str, Any] | None = None,
        resume: bool = False,
        observe: training.Observer = lambda *_: None,
    ) -> Self:
        """Train on labelled tables, and return the run's best annotator by macro-F1 on `val`.

        Args:
            train: A file of tables, or dicts with `columns` and their `types` or `relations`.
            val: The validation tables, in the same form.
            out: The run folder.
            settings: Those of `parl router train`, by dotted keys or as nested dicts.
            resume: Go on with the run that is in `out`.
            observe: Is called with `(phase, done, total, metrics)` as training goes on.
        """
        folder = RunFolder(Path(out))
        chosen = settings_for(folder, settings or {}, resume)
        tables = read_tables(train, chosen.input.cells)
        labels = Labels.found_in(tables, chosen.train.self_label)
        if chosen.train.self_label:
            Labels.found_in(tables)  # the other task's are hints, under the same limit
        validation = read_tables(val, chosen.input.cells, list(labels.by_task))
        check_known(validation, labels, "the validation data")
        with folder.claim(COMMAND, resume, {}):
            folder.write_config(chosen.model_dump())
            features = storage.new_features(chosen)
            training.train(folder, chosen, tables, validation, features, observe)
        return cls(storage.load_network(folder.checkpoints.find("best"), chosen, features), chosen)

    @classmethod
    def load(cls, run: PathLike, checkpoint: str = "best", device: str = "cpu") -> Self:
        """Load an annotator from the folder `run`. `checkpoint` is "best", "last" or "step-N"."""
        folder = RunFolder(Path(run))
        settings = run_settings(folder, {"model.device": device})
        path = folder.checkpoints.find(checkpoint)
        return cls(storage.load_network(path, settings, storage.new_features(settings)), settings)

    def evaluate(self, data: Source) -> dict[str, Any]:
        """Score it on labelled tables, and return what `parl router eval --json` prints."""
        labels = self._network.labels
        tables = read_tables(data, self._cells, list(labels.by_task))
        check_known(tables, labels, "the data")
        return Exam(tables, self._columns(tables), labels).summary(self._network)

    def annotate(
        self, table: PathLike | Sequence[Sequence[Any]], header: bool | None = None
    ) -> list[Annotation]:
        """Label each column of a table.

        Args:
            table: A CSV, TSV or xlsx file, or a list of columns without their names.
            header: Whether the file's first row names the columns. By default, this is guessed.
        """
        sample, network = self._sample(table, header), self._network
        filled = [n for n, column in enumerate(sample.columns) if column]
        columns = self._columns([Table([sample.columns[n] for n in filled], {})])
        prediction, strange = predict(network, columns), self._doubt.is_strange(columns).tolist()
        calibrated = network.labels.log_softmax(prediction.logprobs / network.temperature)
        best = network.labels.best(calibrated)
        annotations = [
            Annotation(n + 1, name, None, None, None, []) for n, name in enumerate(sample.names)
        ]
        for row, n in enumerate(filled):
            labels, confidence = {}, 1.0
            for task in best.keys() - ({"relation"} if row == 0 else set()):
                labels[task], chance = best[task][row]
                confidence *= chance
            if labels:
                awake = prediction.active[row].nonzero()[:, 0].tolist()
                consulted = [network.layout.specialist_names()[number] for number in awake]
                found = labels.get("type"), labels.get("relation"), confidence, consulted
                is_unsure = confidence < LEAST_CONFIDENCE or strange[row]
                annotations[n] = Annotation(n + 1, sample.names[n], *found, is_unsure)
        return annotations

    def _sample(self, table: PathLike | Sequence[Sequence[Any]], header: bool | None) -> Sample:
        if isinstance(table, str | os.PathLike):
            return sample_table(Path(table), self._cells, header)
        if any(isinstance(column, str | Mapping) for column in table) or len(table) > MAX_COLUMNS:
            raise ParlError(f"a table is a path, or a list of up to {MAX_COLUMNS:,} lists of cells")
        columns = sample_columns([list(map(as_text, column)) for column in table], self._cells)
        if not any(columns):
            raise ParlError("the table is empty")
        return Sample([""] * len(columns), columns)

    def _columns(self, tables: Sequence[Table]) -> Columns:
        return Columns.of(tables, self._network.features, self._cells)
