"""A table of known facts, checked against the documents and split three ways."""

import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from parl.corpus.documents import Document
from parl.corpus.passages import passages_of
from parl.corpus.words import words_of
from parl.errors import ParlError
from parl.files.record import Record, column_key
from parl.files.records import read_records
from parl.taskgen.harvest import harvest
from parl.tasks.family import SPLITS
from parl.tasks.scoring.cells import canonical, normalise, stands_in

_SPLIT_NAMES = {name: name for name in SPLITS} | {"val": "validation", "dev": "validation"}
_FIELD, _VALUE = ("field", "attribute", "property"), "value"
_PASSAGE_CHARS = 2000


@dataclass(frozen=True)
class Facts:
    noun: str  # what an entity is: the first column's name
    values: dict[str, dict[str, str]]  # by entity, then by field; empty if the corpus lacks it
    entity_splits: dict[str, str]
    field_splits: dict[str, str]


def split_of(name: str) -> str:
    """A fifth each is held out, and a name keeps its split when others are added."""
    return {0: "test", 1: "validation"}.get(zlib.crc32(name.encode()) % 5, "train")


def read_facts(path: Path, documents: Sequence[Document]) -> Facts:
    """From a row for each entity, or a row for each fact with the columns `field` and `value`."""
    records = read_records(path, [])
    noun, *columns = dict.fromkeys(name for record in records for name in record.values)
    columns = [name for name in columns if name.strip() and column_key(name) != "split"]
    if not (noun.strip() and columns):
        raise ParlError(f"{path} needs a first column that names entities, and a column of facts")
    is_long = records[0].has(*_FIELD) and records[0].has(_VALUE)
    values: dict[str, dict[str, str]] = {}
    names: dict[str, str] = {}
    chosen: dict[str, str] = {}
    for record in records:
        entity = _one_line(record.text(noun, required=True))
        entity = names.setdefault(canonical(entity), entity)
        known = values.setdefault(entity, {})
        if is_long:
            cells = {record.text(*_FIELD, required=True): record.text(_VALUE)}
        else:
            cells = {name: record.text(name) for name in columns}
        for field, value in ((_one_line(f), _one_line(v)) for f, v in cells.items()):
            if not re.search(r"[^\W_]", value):  # blank, or a dash that stands for it
                continue
            if known.setdefault(field, value) != value:
                raise record.error(f"{entity!r} already has another {field!r}: {known[field]!r}")
        if record.text("split"):
            chosen[entity] = _split(record)
    values = _in_the_documents(values, documents, path)
    fields = list(dict.fromkeys(field for known in values.values() for field in known))
    entity_splits = _filled({e: split_of(e) for e, known in values.items() if known} | chosen)
    # Fields such as `Area > land` and `Area > water` are held out together.
    groups = _filled({group: split_of(group) for group in map(_group, fields)})
    if len(groups) < len(SPLITS):
        logging.getLogger("parl").warning("there are under three fields, so none is held out")
    return Facts(
        _one_line(noun).lower(),
        values,
        {entity: entity_splits.get(entity) or split_of(entity) for entity in values},
        {field: groups[_group(field)] for field in fields},
    )


def harvested_facts(documents: Sequence[Document]) -> Facts:
    """No field is held out, since the swarm will be asked about these very fields."""
    values = harvest(documents)
    fields = {field: "train" for known in values.values() for field in known}
    # "name" is also how the reader heads a first column when it is in doubt.
    return Facts("name", values, _filled({entity: split_of(entity) for entity in values}), fields)


def _group(field: str) -> str:
    return field.partition(">")[0].strip()


def _split(record: Record) -> str:
    name = record.text("split")
    if name.casefold() not in _SPLIT_NAMES:
        raise record.error(f"split is {name[:40]!r}; write {', '.join(SPLITS)}, or leave it blank")
    return _SPLIT_NAMES[name.casefold()]


def _filled(splits: dict[str, str]) -> dict[str, str]:
    """With few names a split may come out empty. It then takes one from the largest."""
    members = {name: [key for key in splits if splits[key] == name] for name in SPLITS}
    for name in SPLITS:
        largest = max(members.values(), key=len)
        if not members[name] and len(largest) > 1:
            members[name].append(largest.pop())
    return {key: name for name, keys in members.items() for key in keys}


def _in_the_documents(
    values: dict[str, dict[str, str]], documents: Sequence[Document], path: Path
) -> dict[str, dict[str, str]]:
    """A fact must stand in a passage that names its entity, or no search could find it."""
    wanted = {word for entity in values for word in words_of(entity)}
    texts: list[str] = []
    with_word: dict[str, set[int]] = defaultdict(set)
    subjects: set[str] = set()  # the titles and headings
    for document in documents:
        for passage in passages_of(document.text, _PASSAGE_CHARS):
            subjects.update((document.title, *passage.headings))
            texts.append(normalise("\n".join([document.title, *passage.headings, passage.text])))
            for word in wanted.intersection(words_of(texts[-1])):
                with_word[word].add(len(texts) - 1)
    named = {" ".join(words_of(subject)) for subject in subjects}
    kept: dict[str, dict[str, str]] = {}
    lost: list[str] = []
    for entity, known in values.items():
        words = words_of(entity)
        places = set.intersection(*sorted((with_word[word] for word in words), key=len) or [set()])
        text = "\n".join(texts[number] for number in places)
        found = {field: value for field, value in known.items() if stands_in(value, text)}
        # "Acme GmbH" is not absent where a document is about "Acme".
        ends = range(1, len(words) + 1) if known else [len(words)]
        is_absent = not (known and places) and not any(" ".join(words[:n]) in named for n in ends)
        if found or is_absent:
            kept[entity] = found
        lost += (f"{entity}: {field}" for field in known if not (is_absent or field in found))
    if not any(kept.values()):
        raise ParlError(
            f"no fact in {path} stands in a passage that names its entity; the first column must "
            "name the entities, and the values must be written as the documents write them"
        )
    warn = logging.getLogger("parl").warning
    if lost:
        warn(
            "left out %d facts that stand in no passage with their entity, such as %r",
            len(lost),
            lost[0],
        )
    if absent := [entity for entity in kept if values[entity] and not kept[entity]]:
        warn(
            "no document names %d entities, such as %r: their answer is `not found`",
            len(absent),
            absent[0],
        )
    return kept


def _one_line(text: str) -> str:
    return " ".join(text.split())
