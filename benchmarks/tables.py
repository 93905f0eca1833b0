"""The seconds and memory of whole commands that make tables: python benchmarks/tables.py [--json]

One is the README's first command, with its models and index cached. The other fills 1,000 labelled
cells from 200 new documents, and so includes their indexing. Run nothing beside it.
"""

import argparse
import csv
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from report import gigabytes, show

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = 5
DOCUMENTS, LABELS, COLUMNS = 200, 40, 5


def timed(words: list[str], folder: Path) -> tuple[float, float]:
    began, quiet = time.monotonic(), subprocess.DEVNULL
    command = [sys.executable, "-m", "parl", *words]
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"parl {shlex.join(words)} failed"
    return time.monotonic() - began, gigabytes(usage)


def readme_command(folder: Path) -> dict[str, float]:
    readme = (ROOT / "README.md").read_text(encoding="utf-8").replace("\\\n", "")
    words = shlex.split(re.search(r"bin/parl (run .*)", readme)[1])
    (folder / "examples").symlink_to(ROOT / "examples")
    runs = []
    for _ in range(1 + ROUNDS):
        runs.append(timed(words, folder))
        for written in folder.glob("*.xlsx"):
            written.unlink()
    seconds, memory = zip(*runs[1:], strict=True)
    return {"seconds": median(seconds), "gigabytes": max(memory)}


def labelled_cells(folder: Path) -> dict[str, float]:
    rng, labels = Random(0), [f"Measure {number}" for number in range(LABELS)]
    facts = {
        f"Site {number}": {label: f"{rng.randrange(10_000)} kg" for label in labels}
        for number in range(DOCUMENTS)
    }
    (folder / "documents").mkdir()
    for name, values in facts.items():
        lines = (f"{label}: {value}\n" for label, value in values.items())
        (folder / f"documents/{name}.md").write_text(f"# {name}\n\n{''.join(lines)}")
    asked = rng.sample(labels, COLUMNS)
    rows = [",".join(["site", *asked]), *(name + "," * COLUMNS for name in facts)]
    (folder / "wanted.csv").write_text("\n".join(rows))
    words = "run --fill wanted.csv --out filled.csv --from builtin:reader --corpus documents"
    seconds, memory = timed(words.split(), folder)
    with (folder / "filled.csv").open(encoding="utf-8-sig") as file:
        filled = list(csv.DictReader(file))
    right = sum(row[label] == facts[row["site"]][label] for row in filled for label in asked)
    return {"seconds": seconds, "gigabytes": memory, "right": right}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    as_json = parser.parse_args().json
    with tempfile.TemporaryDirectory() as folder:
        figures = {"the README's command": readme_command(Path(folder))}
        figures["1,000 labelled cells"] = labelled_cells(Path(folder))
    show(figures, as_json)


if __name__ == "__main__":
    main()
