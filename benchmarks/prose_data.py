"""Re-DocRED and CUAD as documents, columns and labelled cells, and what counts as right.

A document is in the validation part if the CRC-32 of its title, or of its file's name without the
extension, is a multiple of 3, and otherwise in the test part.

Re-DocRED. A row is a document in which one entity is mentioned by the title. People are asked the
six fields of a person, organisations their inception, and other things the four fields of a work,
if one of those is labelled. Each such cell counts: as stated if the entity has that relation, and
as absent if not. The labels miss some facts, which then count against the reader. Rows are drawn
in a seeded order until there are 700 cells.

CUAD. Every contract is asked every column. A cell is stated if its answer is filled in, and absent
if it is blank. A yes/no cell is absent if its answer is No, and "no" is then as right as nothing.
Dates that the contract leaves partly blank are not counted.

A value is right if it holds a labelled one and at most six more words; a date, if its day, month
and year agree with a labelled one's; a list, if it holds every labelled item.
"""

import ast
import csv
import json
import random
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from parl.cells import ColumnType
from parl.tables.values import read_value

_MOST_CELLS = 700
_SPARE_WORDS = 6
_RELATIONS: dict[str, dict[str, tuple[str, ColumnType]]] = {
    "PER": {
        "P569": ("date of birth", "date"),
        "P19": ("place of birth", "name"),
        "P570": ("date of death", "date"),
        "P20": ("place of death", "name"),
        "P27": ("country of citizenship", "name"),
        "P69": ("educated at", "name"),
    },
    "MISC": {
        "P577": ("publication date", "date"),
        "P175": ("performer", "name"),
        "P264": ("record label", "name"),
        "P57": ("director", "name"),
    },
    "ORG": {"P571": ("inception", "date")},
}
_CLAUSES: dict[str, ColumnType] = {"governing law": "name", "agreement date": "date"}
APART: dict[str, ColumnType] = {"parties": "list", "renewal term": "text", "audit rights": "yes/no"}
TYPES = dict(field for kind in _RELATIONS.values() for field in kind.values()) | _CLAUSES | APART


@dataclass(frozen=True)
class Labelled:
    name: str
    text: str
    labels: dict[str, list[str]]  # for each column that it is asked; none if the fact is absent

    @property
    def key(self) -> str:
        """Its name as a sheet shows it."""
        return " ".join(self.name.split())


def redocred(data: Path, part: str) -> list[Labelled]:
    records = json.loads((data / "Re-DocRED/data/dev_revised.json").read_text(encoding="utf-8"))
    records = [record for record in records if _is_in(part, record["title"])]
    random.Random(0).shuffle(records)
    rows, cells = [], 0
    for record in records:
        entities, title = record["vertexSet"], _words(re.sub(r" \(.*\)$", "", record["title"]))
        named = [i for i, e in enumerate(entities) if any(_words(m["name"]) == title for m in e)]
        if not named or (kind := entities[named[0]][0]["type"]) not in _RELATIONS:
            continue
        facts = [fact for fact in record["labels"] if fact["h"] in named]
        labels = {
            field: [m["name"] for fact in facts if fact["r"] == code for m in entities[fact["t"]]]
            for code, (field, _) in _RELATIONS[kind].items()
        }
        if kind == "MISC" and not any(labels.values()):
            continue
        if (cells := cells + len(labels)) > _MOST_CELLS:
            break
        text = _untokenised(" ".join(word for sentence in record["sents"] for word in sentence))
        rows.append(Labelled(record["title"], text, labels))
    return rows


def cuad(data: Path, part: str) -> list[Labelled]:
    with (data / "CUAD_v1/master_clauses.csv").open(encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file))
    rows = []
    for record in records:
        if _is_in(part, name := Path(record["Filename"]).stem):
            text = (data / f"CUAD_v1/full_contract_txt/{name}.txt").read_text(encoding="utf-8")
            found = {column: _clause_labels(record, column) for column in _CLAUSES | APART}
            rows.append(Labelled(name, text, {k: v for k, v in found.items() if v is not None}))
    return rows


def is_right(value: str, labels: list[str], type: ColumnType) -> bool:
    if type == "date":
        day = read_value(value, "date")
        return day is not None and any(day == read_value(label, "date") for label in labels)
    words = _words(value)
    spare = [
        len(words) - len(wanted)
        for wanted in map(_words, labels)
        if f" {' '.join(wanted)} " in f" {' '.join(words)} "
    ]
    if type == "list":
        return bool(labels) and len(spare) == len(labels)
    return any(count <= _SPARE_WORDS for count in spare)


def _clause_labels(record: dict[str, str], column: str) -> list[str] | None:
    answer = record[f"{column.title()}-Answer"].strip()
    if answer in ("", "No"):
        return []
    match column:
        case "agreement date":
            if not (day := re.fullmatch(r"(\d+)/(\d+)/(\d\d|\d{4})", answer)):
                return None
            year = int(day[3]) + (0 if len(day[3]) == 4 else 1900 if day[3] > "50" else 2000)
            return [f"{year}-{int(day[1]):02}-{int(day[2]):02}"]
        case "governing law":  # "Ontario, Canada"
            return [place for place in re.split("[,;]", answer) if _words(place)]
        case "parties":  # without the short names in brackets
            return [p for p in re.sub(r"\([^()]*[\"“][^()]*\)", "", answer).split(";") if _words(p)]
        case "renewal term":  # the answer is reworded, so the clause's own periods count too
            clauses = " ".join(ast.literal_eval(record[column.title()]))
            periods = re.findall(r"(?i)(?:\w+\W+)?\w+\W+(?:year|month|day)s?\b", clauses)
            wanted = answer.casefold().replace("successive", "").strip()
            length = _period(wanted)
            tails = [" ".join(p.split()[skip:]) for p in periods for skip in (0, 1)]
            return [wanted, *(tail for tail in tails if length and _period(tail) == length)]
    return [answer]


def _period(words: str) -> tuple[object, str] | None:
    number, unit = read_value(words, "number"), re.search(r"(?i)year|month|day", words)
    return (number.normalised, unit[0].casefold()) if number and unit else None


def _is_in(part: str, name: str) -> bool:
    return (zlib.crc32(name.encode()) % 3 == 0) == (part == "validation")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _untokenised(text: str) -> str:
    text = re.sub(r'" (.*?) "', r'"\1"', " ".join(text.split()))
    return re.sub(r" (?=[,.;:!?)%]|'s\b|n't\b)|(?<=[($]) ", "", text).replace(" - ", "-")
