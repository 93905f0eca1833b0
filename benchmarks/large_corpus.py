"""The time and memory from a new process to its first search, on 400,000 passages.

    python benchmarks/large_corpus.py [--json]

The corpus is 4,000 files of 100 passages, each of 30 words drawn by Zipf's law from 300,000.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from report import gigabytes, show

FILES, PASSAGES, WORDS, VOCABULARY = 4000, 100, 30, 300_000
SEARCH = """
import sys
from parl.config.context import RunContext
from parl.config.recipes import load_settings
from parl.rollout.family import family_of
family = family_of(RunContext(load_settings(None, {"tools.corpus": sys.argv[1]})))
assert "[7.md]" in family.search("Report 7 w1 w2 w300")
"""


def write_corpus(folder: Path) -> None:
    rng, weights = np.random.default_rng(0), np.cumsum(1 / np.arange(1, VOCABULARY + 1))
    for number in range(FILES):
        drawn = np.searchsorted(weights, rng.random((PASSAGES, WORDS)) * weights[-1]).tolist()
        passages = (" ".join(f"w{word}" for word in words) for words in drawn)
        (folder / f"{number}.md").write_text("\n\n".join([f"# Report {number}", *passages]))


def start(corpus: Path, cache: Path) -> dict[str, float]:
    started, variables = time.monotonic(), os.environ | {"PARL_CACHE": str(cache)}
    process = subprocess.Popen([sys.executable, "-c", SEARCH, corpus], env=variables)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return {"seconds": time.monotonic() - started, "memory_gb": gigabytes(usage)}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        corpus, cache = Path(scratch, "corpus"), Path(scratch, "cache")
        corpus.mkdir()
        write_corpus(corpus)
        figures = {"first": start(corpus, cache), "second": start(corpus, cache)}
        (corpus / "0.md").write_text("Changed.")
        figures["one_file_changed"] = start(corpus, cache)
        size = sum(path.stat().st_size for path in cache.rglob("*"))
    show(figures | {"cache_gb": size / 1e9}, "--json" in sys.argv)


if __name__ == "__main__":
    main()
