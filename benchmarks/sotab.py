"""The router on SOTAB V2, against the primary alone, all specialists and random ones.

python benchmarks/sotab.py DATA cta|cpa --out DIR [--seeds 0 1 2] [--defaults] [--picture FILE]
    [--json]

DATA holds cta_train.jsonl, cta_val.jsonl, cta_test.jsonl and the same for cpa. Every run is
trained anew, so DIR may hold none of the same task. Without --defaults, the encoder is a larger
one, and types are also learned from the training tables of relations.
"""

import argparse
import json
import time
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from matplotlib.figure import Figure
from report import show

from parl.router import Annotator, storage
from parl.router.columns import Columns
from parl.router.evaluation import Exam, policies
from parl.router.network import Prediction
from parl.router.recall import SHARPNESS
from parl.router.settings import RouterSettings
from parl.router.tables import read_tables

_TIMED_TABLES = 200
_LARGER_ENCODER = {"input.encoder": "sentence-transformers/all-mpnet-base-v2"}
_CELLS = RouterSettings().input.cells


def records(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def site(table: dict[str, Any]) -> str:
    return str(table["table_id"].split("_")[1])


def with_relations(files: dict[str, Path]) -> list[dict[str, Any]]:
    """The training tables of both tasks, less those from sites that types are scored on."""
    scored = {site(table) for split in ("val", "test") for table in records(files[split])}
    others = records(files["train"].with_name("cpa_train.jsonl"))
    return [{"columns": t["columns"], "types": t["labels"]} for t in records(files["train"])] + [
        {"columns": t["columns"], "relations": t["labels"]} for t in others if site(t) not in scored
    ]


def without_repeats(test: Path, train: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Columns that equal a training column lose their label."""
    seen = {tuple(column) for table in train for column in table["columns"] or ()}
    tables = [table for table in records(test) if table["columns"]]
    for table in tables:
        pairs = zip(table["labels"], table["columns"], strict=True)
        table["labels"] = [None if tuple(column) in seen else label for label, column in pairs]
    return tables


def recall_alone(annotator: Annotator, test: Path) -> dict[str, float]:
    """The votes of all specialists' memories and the table pass, without any network."""
    network, tables = annotator._network, read_tables(test, _CELLS)
    exam = Exam(tables, annotator._columns(tables), network.labels)
    tokens, numbers = exam.columns.tokens(), range(len(network.layout.families))
    votes = torch.stack([network.specialist(number).recall(tokens) for number in numbers], dim=1)
    awake = torch.ones(votes.shape[:2])
    recall = Prediction(votes.sum(dim=1) * SHARPNESS * network.temperature, awake)
    return exam.marks(network.in_tables(recall, exam.columns.places))


def one_seed(
    files: dict[str, Path], train: list[dict[str, Any]], out: Path, settings: dict[str, Any]
) -> dict[str, Any]:
    run, started = out / f"routed-{settings['seed']}", time.monotonic()
    annotator = Annotator.train(train, files["val"], run, settings)
    minutes = (time.monotonic() - started) / 60
    summary = annotator.evaluate(files["test"])
    new = annotator.evaluate(without_repeats(files["test"], train))
    summary["policies"]["routed, new columns"] = new["policies"]["routed"]
    summary["policies"]["recall, table pass"] = recall_alone(annotator, files["test"])
    return summary | {"minutes": minutes}


@torch.no_grad()
def milliseconds_per_table(run: Path, test: Path, rate: float) -> dict[str, float]:
    network, tables = Annotator.load(run)._network, read_tables(test, _CELLS)
    tables = tables[:: len(tables) // _TIMED_TABLES]
    started = time.perf_counter()
    tokens = [Columns.of([table], network.features, _CELLS).tokens() for table in tables]
    seconds = {"features": time.perf_counter() - started}
    for name, policy in [*policies(network, rate).items()] * 2:  # the first round warms up
        started = time.perf_counter()
        for each in tokens:
            policy(each)
        seconds[name] = time.perf_counter() - started
    return {name: 1000 * total / len(tables) for name, total in seconds.items()}


def draw_domains(summary: dict[str, Any], path: Path) -> None:
    domains = summary["usage_by_domain"]
    figure = Figure((9, 4.4), layout="constrained")
    axes = figure.subplots()
    shares = 100 * torch.tensor(list(domains.values())).T
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    axes.set_xticks(range(len(domains)), list(domains), rotation=40, ha="right")
    axes.set_yticks(range(len(shares)), [",\n".join(own[:2]) for own in summary["families"]])
    axes.set_ylabel("specialist, by its most typical labels")
    figure.colorbar(image, label="% of the domain's columns that wake it")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=["cta", "cpa"])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--defaults", action="store_true")
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    out, task = arguments.out / arguments.task, arguments.task
    if any(out.glob("*")):
        parser.error(f"{out} holds earlier runs, which would not be measured; choose another --out")
    files = {split: arguments.data / f"{task}_{split}.jsonl" for split in ("train", "val", "test")}
    train, settings = records(files["train"]), {} if arguments.defaults else _LARGER_ENCODER
    if task == "cta" and not arguments.defaults:
        train, settings = with_relations(files), settings | {"train.self_label": "type"}

    uncached = storage.Encoder
    storage.Encoder = cache(uncached)  # so only the first run's minutes include the encoding
    runs = [one_seed(files, train, out, settings | {"seed": seed}) for seed in arguments.seeds]
    storage.Encoder = uncached

    first = runs[0]
    rate = first["active_specialists"] / first["specialists"]
    figures: dict[str, Any] = {
        name: {mark: fmean(run["policies"][name][mark] for run in runs) for mark in marks}
        | {"seeds": [round(run["policies"][name]["macro_f1"], 3) for run in runs]}
        for name, marks in first["policies"].items()
    }
    figures["calibration"] = {
        name: fmean(run["calibration"][name] for run in runs) for name in first["calibration"]
    }
    figures["minutes"] = [run["minutes"] for run in runs]
    timed = out / f"routed-{arguments.seeds[0]}"
    figures["ms_per_table"] = milliseconds_per_table(timed, files["test"], rate)
    if arguments.picture:
        draw_domains(first, arguments.picture)
    show(figures, arguments.json)


if __name__ == "__main__":
    main()
