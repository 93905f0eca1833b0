"""A table of known facts, checked against the documents and split three ways."""

import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from parl.errors import ParlError
from parl.files.record import Record, column_key
from parl.files.records import read_records
from parl.tasks.documents import Document
from parl.tasks.scoring.cells import canonical, normalise
from parl.tasks.words import words_of

SPLITS = ("train", "validation", "test")
_SPLIT_NAMES = {name: name for name in SPLITS} | {"val": "validation", "dev": "validation"}
_FIELD, _VALUE = ("field", "attribute", "property"), "value"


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
        for field, value in ((_one_line(f), _one_line(v)) for f, v in cells.items() if v):
            if known.setdefault(field, value) != value:
                raise record.error(f"{entity!r} already has another {field!r}: {known[field]!r}")
        if record.text("split"):
            chosen[entity] = _split(record)
    values = _in_the_documents(values, documents, path)
    fields = list(dict.fromkeys(field for known in values.values() for field in known))
    entity_splits = _filled({e: split_of(e) for e, known in values.items() if known} | chosen)
    # Fields such as `Area > land` and `Area > water` are held out together.
    groups = _filled({group: split_of(group) for group in map(_group, fields)})
    return Facts(
        _one_line(noun).lower(),
        values,
        {entity: entity_splits.get(entity) or split_of(entity) for entity in values},
        {field: groups[_group(field)] for field in fields},
    )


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
    moved = {key: name for name, keys in members.items() for key in keys}
    return {key: moved[key] for key in splits}


def _in_the_documents(
    values: dict[str, dict[str, str]], documents: Sequence[Document], path: Path
) -> dict[str, dict[str, str]]:
    """A fact must stand in a document that names its entity, or no agent could find it.

    An entity is absent if no document names it, or if the table gives no fact about it.
    """
    texts = [normalise(f"{document.title}\n{document.text}") for document in documents]
    wanted = {word for entity in values for word in words_of(entity)}
    with_word: dict[str, set[int]] = defaultdict(set)
    for number, text in enumerate(texts):
        for word in wanted.intersection(words_of(text)):
            with_word[word].add(number)
    kept: dict[str, dict[str, str]] = {}
    lost: list[str] = []
    for entity, known in values.items():
        places = set.intersection(*[with_word[word] for word in words_of(entity)] or [set()])
        own = [texts[number] for number in places]
        found = {field: value for field, value in known.items() if _stands(value, own)}
        lost += (f"{entity}: {field}" for field in known if own and field not in found)
        if found or not (own and known):
            kept[entity] = found
    if not any(kept.values()):
        raise ParlError(
            f"no fact in {path} stands in a document that names its entity; the first column must "
            "name the entities, and the values must be written as the documents write them"
        )
    if lost:
        message = "left out %d facts that stand in no document with their entity, such as %r"
        logging.getLogger("parl").warning(message, len(lost), lost[0])
    return kept


def _stands(value: str, texts: Sequence[str]) -> bool:
    """As whole words: 12 does not stand in 2012."""
    value = normalise(value)
    for text in texts:
        at = text.find(value)
        while at >= 0:
            end = at + len(value)
            edges = text[max(at - 1, 0) : at] + value[0], value[-1] + text[end : end + 1]
            if not any(re.fullmatch("[a-z0-9]{2}", edge) for edge in edges):
                return True
            at = text.find(value, end)
    return False


def _one_line(text: str) -> str:
    return " ".join(text.split())
