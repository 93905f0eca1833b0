"""The span worker's two models: a reader that marks values, and a checker of claims."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file

from parl.errors import ParlError
from parl.models.bert import Bert, Pair, read_bert
from parl.runs.shipped import SHIPPED
from parl.tables.marks import Asked, Calibration, Check, Marks

SETTINGS, ADAPTER = "reader.json", "adapter.safetensors"
_KEPT = 4096  # of each model's results, at about 5 kB each
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class ReaderSettings(BaseModel, extra="forbid"):
    base: str = "deepset/tinyroberta-squad2"
    revision: str | None = "12b287c9df677e28b07f0a023850dba68c997dbf"
    checker: str = "cross-encoder/nli-MiniLM2-L6-H768"
    checker_revision: str | None = "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d"
    calibration: Calibration = Calibration()


class SpanReader:
    """Each model is loaded when it is first needed."""

    def __init__(self, settings: ReaderSettings, adapter: Path | None = None, packs: bool = True):
        """Without `packs`, the layers stay plain, and can learn."""
        self.calibration = settings.calibration
        self._settings, self._adapter, self._packs = settings, adapter, packs
        self._marks: dict[Asked, Marks] = {}
        self._checks: dict[tuple[str, str], Check] = {}

    @cached_property
    def reader(self) -> Bert:
        with _loading(self._settings.base):
            adapter = load_file(self._adapter) if self._adapter else {}
            return self._ready(
                read_bert(self._settings.base, self._settings.revision, adapter), "qa_outputs"
            )

    @cached_property
    def checker(self) -> Bert:
        with _loading(self._settings.checker):
            return self._ready(
                read_bert(self._settings.checker, self._settings.checker_revision),
                "classifier.out_proj",
            )

    def encode(self, asked: Asked) -> Pair:
        return self.reader.encode(asked.question, asked.passage, asked.title and f"{asked.title}.")

    def mark(self, asked: Sequence[Asked]) -> list[Marks]:
        return _reusing(self._marks, self._mark, asked)

    def check(self, claims: Sequence[tuple[str, str]]) -> list[Check]:
        return _reusing(self._checks, self._check, claims)

    @torch.no_grad()
    def _mark(self, asked: Sequence[Asked]) -> list[Marks]:
        pairs, marks = [self.encode(each) for each in asked], []
        for pair, states in zip(pairs, self.reader.read(pairs), strict=True):
            logits = self.reader.dense("qa_outputs", states)
            starts, ends = (logits[pair.second] - logits[0]).numpy().T
            marks.append(Marks(np.array(pair.offsets), starts, ends, len(pair.ids)))
        return marks

    @torch.no_grad()
    def _check(self, claims: Sequence[tuple[str, str]]) -> list[Check]:
        checker, checks = self.checker, []
        labels = {label.lower(): int(index) for index, label in checker.config["id2label"].items()}
        pairs = [checker.encode(*claim) for claim in claims]
        for pair, states in zip(pairs, checker.read(pairs, only_first=True), strict=True):
            pooled = checker.dense("classifier.dense", states[0]).tanh()
            chances = checker.dense("classifier.out_proj", pooled).double().softmax(0)
            odds = chances.logit(eps=1e-6).tolist()
            checks.append(
                Check(odds[labels["entailment"]], odds[labels["contradiction"]], len(pair.ids))
            )
        return checks

    def _ready(self, network: Bert, head: str) -> Bert:
        if f"{head}.weight" not in network.weights:
            raise ValueError(f"it has no {head}, so it was made for another task")
        if self._packs:
            network.pack()
        return network


def _reusing(
    kept: dict[_In, _Out], run: Callable[[Sequence[_In]], list[_Out]], inputs: Sequence[_In]
) -> list[_Out]:
    """Jobs that differ in a word mostly read the same windows, and check the same claims."""
    if new := [each for each in dict.fromkeys(inputs) if each not in kept]:
        kept.update(zip(new, run(new), strict=True))
    results = [kept[each] for each in inputs]
    for oldest in list(islice(kept, max(len(kept) - _KEPT, 0))):
        del kept[oldest]
    return results


def load_span_model(name: str = "") -> SpanReader:
    """The shipped reader, a folder that `train_span_reader.py` wrote, or a checkpoint for
    question answering, by its folder or its name on the hub."""
    folder = Path(name) if name else SHIPPED / "span-reader"
    if name and not (folder / SETTINGS).exists():
        return SpanReader(ReaderSettings(base=name, revision=None))
    with _loading(str(folder)):
        settings = ReaderSettings(**json.loads((folder / SETTINGS).read_text(encoding="utf-8")))
    return SpanReader(settings, folder / ADAPTER if (folder / ADAPTER).exists() else None)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise ParlError(f"cannot load {name} to read prose: {error}") from error
