"""The time and memory from a new process to its first search or match, as the corpus grows.

    python benchmarks/large_corpus.py [--json]

One corpus is a CSV of 200,000 rows. The other is 20,000 files of five passages, each of 30 words
drawn by Zipf's law from 300,000. Both are also measured at a tenth of their size, and for both
indexes: that of `search`, and that of tables. Memory is the peak of the largest process, which may
be the converter's. It exits with 1 if a target is missed.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from report import gigabytes, show

ROWS, FILES, PASSAGES, WORDS, VOCABULARY = 200_000, 20_000, 5, 30, 300_000
MOST_GB, MOST_EDIT_SECONDS, MOST_GROWTH = 0.4, 2.0, 12
# Each is given the corpus, a row's name, and words that it must find.
STARTS = {
    "search": """
from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.rollout.family import family_of
run = RunContext(load_settings(None, {"tools.corpus": corpus}))
assert wanted in family_of(run, with_tasks=False).search(f"{name} city")
""",
    "tables": """
from pathlib import Path
from parl.tables.collection import Collection
assert wanted in str(Collection(Path(corpus)).match(name).row.excerpts)
""",
}
Figures = dict[str, float]


def write_table(folder: Path, rows: int) -> None:
    lines = (f"P{row:06},T{row % 997:03},{row % 9973:04},{row % 89:04}\n" for row in range(rows))
    (folder / "parts.csv").write_text("part,city,price,stock\n" + "".join(lines))


def write_files(folder: Path, files: int) -> None:
    rng, weights = np.random.default_rng(0), np.cumsum(1 / np.arange(1, VOCABULARY + 1))
    for number in range(files):
        drawn = np.searchsorted(weights, rng.random((PASSAGES, WORDS)) * weights[-1]).tolist()
        passages = (" ".join(f"w{word}" for word in words) for words in drawn)
        lines = [f"# P{number:06}", f"City: T{number % 997:03}", *passages]
        (folder / f"{number}.md").write_text("\n\n".join(lines))


def start(index: str, corpus: Path, wanted: str = "T007") -> Figures:
    code = "import sys; corpus, name, wanted = sys.argv[1:]" + STARTS[index]
    variables = os.environ | {"PARL_CACHE": str(corpus.with_name(f"cache-{index}"))}
    started, command = time.monotonic(), [sys.executable, "-c", code, corpus, "P000007", wanted]
    _, status, usage = os.wait4(subprocess.Popen(command, env=variables).pid, 0)
    assert not status
    seconds, cpu_seconds = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "memory_gb": gigabytes(usage)}


def measure(write: Callable[[Path, int], None], size: int) -> dict[str, dict[str, Figures]]:
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        write(corpus, size)
        time.sleep(2)  # a file that has only just been written is read again at the next start
        figures = {
            index: {"first": start(index, corpus), "unchanged": start(index, corpus)}
            for index in STARTS
        }
        if (edited := corpus / "7.md").exists():
            edited.write_text(edited.read_text().replace("T007", "Graz"))
            for index, own in figures.items():
                own["one_edit"] = start(index, corpus, "Graz")
        for index, own in figures.items():
            files = Path(scratch, f"cache-{index}").rglob("*")
            own["cache"] = {"gb": sum(path.stat().st_size for path in files) / 1e9}
    return figures


def main() -> None:
    figures, missed = {}, []
    for name, write, size in ("csv", write_table, ROWS), ("files", write_files, FILES):
        tenth, whole = measure(write, size // 10), measure(write, size)
        for index, own in whole.items():
            small = tenth[index]["first"]
            own["growth"] = {key: value / small[key] for key, value in own["first"].items()}
            limits = [("growth", key, MOST_GROWTH) for key in ("cpu_seconds", "memory_gb")]
            is_csv = name == "csv"
            limits += [("first", "memory_gb", MOST_GB)] * is_csv
            limits += [("one_edit", "seconds", MOST_EDIT_SECONDS)] * (not is_csv)
            missed += (
                f"{name}.{index}.{at}.{key}" for at, key, most in limits if own[at][key] > most
            )
        figures[name] = whole
    show(figures | {"missed": missed}, "--json" in sys.argv)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
