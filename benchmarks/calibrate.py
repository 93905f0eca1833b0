"""Fit a span reader's confidence on the validation parts of Re-DocRED and CUAD.

python benchmarks/calibrate.py DATA READER

READER is a folder that examples/train_span_reader.py wrote, and gets the weights in reader.json.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import prose_data
from prose import write
from prose_data import TYPES, is_right

from parl.models.span_model import SETTINGS, ReaderSettings, load_span_model
from parl.tables.collection import Collection
from parl.tables.marks import Calibration
from parl.tables.plain import job_of
from parl.tables.plan import Job
from parl.tables.spans import SpanWorker

RIDGE = 0.3


def logistic_fit(examples: list[list[float]]) -> list[float]:
    """By Newton's method. Each example ends with its label."""
    table = np.array(examples, float)
    inputs, labels = table[:, :-1], table[:, -1]
    weights, ridge = np.zeros(inputs.shape[1]), RIDGE * np.eye(inputs.shape[1])
    for _ in range(30):
        chances = 1 / (1 + np.exp(-inputs @ weights))
        curvature = inputs.T * (chances * (1 - chances)) @ inputs + ridge
        weights += np.linalg.solve(curvature, inputs.T @ (labels - chances) - ridge @ weights)
    return weights.round(3).tolist()


def jobs_of(columns: Iterable[str]) -> Iterator[Job]:
    """Each with its type, and as the plain loop would ask it."""
    for column in (column for column in columns if TYPES[column] != "yes/no"):
        yield from (Job(name=column, type=TYPES[column]), job_of(column))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("reader", type=Path)
    options = parser.parse_args()

    worker, checked, unchecked = SpanWorker(lambda: load_span_model(str(options.reader))), [], []
    for name in ("redocred", "cuad"):
        labelled = getattr(prose_data, name)(options.data, "validation")
        with tempfile.TemporaryDirectory() as folder:
            write(labelled, Path(folder), has_titles=name == "redocred")
            collection = Collection(Path(folder))
            for row, job in (
                (document, job) for document in labelled for job in jobs_of(document.labels)
            ):
                [evidence] = worker.weigh(job, [collection.match(row.name).row])
                for value in evidence.values:
                    label = is_right(value.words, row.labels[job.name], TYPES[job.name])
                    checked.append([*value.candidate.features(value.check), label])
                    unchecked.append([*value.candidate.features(None), label])
    calibration = Calibration(checked=logistic_fit(checked), unchecked=logistic_fit(unchecked))
    settings = ReaderSettings(calibration=calibration).model_dump_json(indent=2)
    (options.reader / SETTINGS).write_text(settings + "\n", encoding="utf-8")
    print(calibration)


if __name__ == "__main__":
    main()
