"""Whether a small embedding model would help the search, on validation tasks.

    python benchmarks/hybrid_search.py CORPUS VALIDATION.jsonl

BM25's best 20 passages are also ranked by all-MiniLM-L6-v2, and the two ranks are fused. A look-up
counts if the gold answer stands in the best three.
"""

import sys
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from transformers import AutoModel, AutoTokenizer

from parl.cells import NOT_FOUND
from parl.corpus import passage_search
from parl.corpus.tools import Corpus
from parl.tasks.lookups import lookups_of
from parl.tasks.scoring.cells import normalise, stands_in
from parl.tasks.task_files import read_tasks

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LOOKUPS, CANDIDATES, SHOWN = 100, 20, 3


@cache
def encoder() -> tuple:
    return AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)


@torch.no_grad()
def similarities(query: str, texts: list[str]) -> torch.Tensor:
    tokenizer, model = encoder()
    inputs = tokenizer([query, *texts], padding=True, truncation=True, return_tensors="pt")
    sums = (model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(dim=1)
    return torch.cosine_similarity(sums[:1], sums[1:])


def main(folder: Path, tasks: Path) -> None:
    passage_search._LEAST_SHARE = 0  # so that both sides show three
    index = Corpus(folder, CANDIDATES, 300, 2000).state
    kinds: dict[str, list[tuple[str, str]]] = {}
    for task in (task for task in read_tasks(tasks) if task.kind in ("narrow", "story")):
        plan = lookups_of(task)
        for item, (answer, *_) in plan.cells.items():
            if answer != NOT_FOUND:
                kinds.setdefault(task.kind, []).append((plan.queries_of(item)[0], answer))
    for kind, lookups in kinds.items():
        found: dict[str, list[bool]] = {"BM25": [], "hybrid": []}
        for query, answer in Random(0).sample(lookups, min(LOOKUPS, len(lookups))):
            hits = map(index.entry, passage_search._ranked(index, query, CANDIDATES))
            texts = [
                " > ".join([own.heading, *passage.headings[1:], passage.text])
                for own, passage in hits
            ]
            ranks = similarities(query, texts).argsort(descending=True).argsort().tolist()
            fused = sorted(range(len(texts)), key=lambda n: -1 / (60 + n) - 1 / (60 + ranks[n]))
            for name, order in {"BM25": range(len(texts)), "hybrid": fused}.items():
                shown = normalise("\n".join(texts[number] for number in order[:SHOWN]))
                found[name].append(stands_in(answer, shown))
        shares = ", ".join(f"{name} {fmean(own):.0%}" for name, own in found.items())
        print(f"{kind}, {len(found['BM25'])} look-ups: {shares}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
