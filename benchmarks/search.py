"""How often a search for a title and a line's label shows that line, at the default settings.

    python benchmarks/search.py DATA/corpus

The lines are drawn from all `label: value` lines of the Markdown files. One counts as shown if its
first 200 characters are.
"""

import sys
import time
from pathlib import Path
from random import Random
from statistics import fmean

from parl.corpus.documents import read_documents
from parl.corpus.tools import Corpus
from parl.evaluation.intervals import wilson
from parl.tasks.settings import ToolSettings

LINES = 2000


def main(folder: Path) -> None:
    documents, defaults = read_documents(folder), ToolSettings()
    profiles = [document for document in documents if document.id.endswith(".md")]
    labelled = [
        (page.title, line) for page in profiles for line in page.text.split("\n") if ": " in line
    ]
    lines = Random(0).sample(labelled, LINES)
    sizes = defaults.search_results, defaults.snippet_chars, defaults.page_chars
    for unit in ("passages", "pages"):
        started = time.monotonic()
        corpus = Corpus(documents, *sizes, unit)
        seconds = time.monotonic() - started
        hits = [corpus.hits(f"{title} {line.partition(': ')[0]}") for title, line in lines]
        # A long line may be shown as several passages.
        shown = [
            all(sentence in own for sentence in line[:200].split(". "))
            for (_, line), own in zip(lines, hits, strict=True)
        ]
        low, high = wilson(shown)
        print(
            f"{unit}: shown {fmean(shown):.1%} ({low:.1%} to {high:.1%}), "
            f"{fmean(map(len, hits)):.0f} characters a search, indexed in {seconds:.1f} s"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
