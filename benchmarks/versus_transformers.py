"""Prose cells through `parl run --fill`, against a loop over the same models with transformers.

python benchmarks/versus_transformers.py DATA redocred|cuad [--rows N] [--json]

Both sides fill the same sheet of validation documents with the plain loop, and read the same
passages. One runs parl's reader and checker. The other calls transformers for a passage at a time,
in its fastest precision on this processor. The times are the whole command's.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import prose
import prose_data
from report import show

PROGRAMS = {"parl": ["-m", "parl"], "transformers": [__file__, "--as-parl"]}


def run_with_transformers() -> None:
    import torch
    from transformers import AutoConfig, AutoModel
    from transformers.initialization import no_init_weights

    from parl.cli import main
    from parl.models.bert import Bert, Pair
    from parl.models.cpu import is_quick_at_bfloat16

    def load(bert: Bert) -> None:
        """The same weights, with the adapter merged, in transformers."""
        config = AutoConfig.for_model(**bert.config)
        with no_init_weights():
            body = AutoModel.from_config(config, add_pooling_layer=False)
        body.load_state_dict({key: bert.weights[key] for key in body.state_dict()}, assign=True)
        bert.body = body.eval().to(torch.bfloat16 if is_quick_at_bfloat16() else torch.float32)

    def read(bert: Bert, pairs: Sequence[Pair], only_first: bool = False) -> Any:
        for pair in pairs:
            yield bert.body(torch.tensor([pair.ids]))[0][0].float()

    Bert.pack, Bert.read = load, read
    del sys.argv[1]
    main()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("set", choices=["redocred", "cuad"])
    parser.add_argument("--rows", type=int, default=40)
    parser.add_argument("--only", choices=PROGRAMS)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    everyone = getattr(prose_data, options.set)(options.data, "validation")
    rows = max(prose.tables_of(everyone, options.set), key=len)[: options.rows]
    columns = prose.columns_of(rows)
    figures: dict[str, Any] = {"cells": len(rows) * len(columns)}
    filled = {}
    for side in [options.only] if options.only else PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            prose.write(rows, Path(folder), has_titles=options.set == "redocred")
            given, began = ["--from=builtin:reader", "--policy=plain"], time.perf_counter()
            names = [row.key for row in rows]
            cells = filled[side] = prose.fill(Path(folder), names, columns, given, PROGRAMS[side])
            seconds = time.perf_counter() - began
        marks = [prose.judged(r, c, cells[r.key, c]).is_right for r in rows for c in r.labels]
        figures[side] = {"seconds": seconds, "right": fmean(marks), "labelled": len(marks)}
    if not options.only:
        ours, theirs = filled.values()
        figures["same_values"] = fmean(ours[cell].value == theirs[cell].value for cell in ours)
        figures["speedup"] = figures["transformers"]["seconds"] / figures["parl"]["seconds"]
    show(figures, options.json)


if __name__ == "__main__":
    run_with_transformers() if sys.argv[1:2] == ["--as-parl"] else main()
