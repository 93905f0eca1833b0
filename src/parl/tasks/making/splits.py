"""From a file of facts and a corpus to the three task files."""

import logging
from pathlib import Path
from random import Random
from typing import Any

from parl.corpus.documents import read_documents
from parl.corpus.words import words_of
from parl.errors import ParlError
from parl.swarm.seeds import derive_seed
from parl.tasks.making.facts import SPLITS, read_facts
from parl.tasks.making.questions import WIDE_ROWS, Questions

_HELD_OUT_PER_KIND = 100
_TRAINING = {"wide": 500, "short": 1500, "narrow": 1500, "chain": 500, "revealed": 600}


def make_tasks(facts_path: Path, corpus: Path, seed: int) -> dict[str, list[dict[str, Any]]]:
    """Each split's tasks, as the records of a task file."""
    documents = read_documents(corpus)
    facts = read_facts(facts_path, documents)
    known_words = {word for it in documents for word in words_of(f"{it.title} {it.text}")}
    tasks = {}
    for split in SPLITS:
        questions = Questions(facts, split, known_words)
        counts = _TRAINING if split == "train" else dict.fromkeys(_TRAINING, _HELD_OUT_PER_KIND)
        tasks[split] = [
            task
            for kind, count in counts.items()
            for task in questions.draw(kind, count, Random(derive_seed(seed, split, kind)))
        ]
        if not tasks[split]:
            raise ParlError(
                f"{facts_path} gives no {split} task: each split needs an entity of its own, "
                "with facts that stand in the documents"
            )
        if not any(task["kind"] == "wide" for task in tasks[split]):
            message = "%s has no wide tables: those need %d entities in the split with one field"
            logging.getLogger("parl").warning(message, split, WIDE_ROWS[0])
    if len(set(facts.field_splits.values())) < len(SPLITS):
        logging.getLogger("parl").warning("there are under three fields, so none is held out")
    return tasks
