"""From facts and a corpus to the tasks of each split."""

import logging
from collections.abc import Sequence
from random import Random
from typing import Any

from parl.corpus.documents import Document
from parl.corpus.words import words_of
from parl.swarm.seeds import derive_seed
from parl.taskgen.facts import Facts
from parl.taskgen.questions import WIDE_ROWS, Questions
from parl.tasks.family import SPLITS

Tasks = dict[str, list[dict[str, Any]]]  # by split, the records of a task file

_HELD_OUT_PER_KIND = 100
_TRAINING = {"wide": 500, "short": 1500, "narrow": 1500, "chain": 500, "revealed": 600}


def draw_tasks(facts: Facts, documents: Sequence[Document], seed: int) -> Tasks:
    known_words = {
        word for document in documents for word in words_of(f"{document.title} {document.text}")
    }
    tasks = {}
    for split in SPLITS:
        questions = Questions(facts, split, known_words)
        counts = _TRAINING if split == "train" else dict.fromkeys(_TRAINING, _HELD_OUT_PER_KIND)
        tasks[split] = [
            task
            for kind, count in counts.items()
            for task in questions.draw(kind, count, Random(derive_seed(seed, split, kind)))
        ]
        if tasks[split] and not any(task["kind"] == "wide" for task in tasks[split]):
            message = "%s has no wide tables: those need %d entities in the split with one field"
            logging.getLogger("parl").warning(message, split, WIDE_ROWS[0])
    return tasks
