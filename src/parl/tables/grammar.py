"""The turns that an orchestrator of tables may write, as a grammar to decode under."""

import json
from collections.abc import Iterable
from typing import get_args

import regex

from parl.cells import ColumnType
from parl.corpus.words import UNSPACED
from parl.tables.plan import ANY, MOST_COLUMNS, THROUGH, Comparison

# Where a script does not set its words apart, a copy may begin and end at any letter.
_LETTER = rf"[{UNSPACED}\p{{Hangul}}]"
_CHUNK = regex.compile(rf"(?V1)</?(?:call|result)>|{_LETTER}\p{{M}}*|[\w--{_LETTER}]+|(?s:.)")
_BREAKS = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]+")

# llguidance's lexer never backs up, so a string and its quotes are one terminal.
_RULES = r"""
start: "<call>decline {}</call>" | "<call>fill_table {" plan "}</call>"
plan: key? "\"rows\": " rows via? ", \"columns\": [" jobs? "]" limit? answer?
key: "\"key\": " COPIED ", "
rows: "\"all\"" | "\"previous\"" | "[" names "]"
via: ", \"via\": " COPIED
limit: ", \"limit\": " /[1-9][0-9]{0,5}/
answer: ", \"answer\": " ("\"value\"" | "\"count\"")
job: "{\"name\": " COPIED type? question? query? where? sort? "}"
type: ", \"type\": " TYPE
question: ", \"question\": " QUESTION
query: ", \"query\": " QUERY
where: ", \"where\": {" condition (", " condition){0,2} "}"
condition: COMPARISON ": " (COPIED | ANSWER)
sort: ", \"sort\": " ("\"ascending\"" | "\"descending\"")
QUESTION: "\"" CHARACTER{1,200} "\""
QUERY: "\"" CHARACTER{1,120} "\""
CHARACTER: /[^"\\\x00-\x1f]|\\["\\]|\\u003c/
COPIED: "\"" WORDS "\""
ROW: "\"" WORDS (THROUGH WORDS)? "\""
WORDS: SUBSTRING & /[^ \n]([^\n]{0,158}[^ \n])?/
"""


def turn_grammar(question: str) -> str:
    """A Lark grammar of one call to `fill_table` or `decline`, as `write_call` writes it.

    Names and values are copied from the question, in whole words of one line.
    """
    chunks = _CHUNK.findall(_BREAKS.sub("\n", question))
    # No list can be longer than this without repeating itself.
    words = max(sum(not chunk.isspace() for chunk in chunks), 2)
    # With nothing to copy, llguidance would still let a copy begin.
    copied = [*map(_escaped, chunks)] if "".join(chunks).strip() else ["?"]
    rules = {
        "names": f'ROW (", " ROW){{0,{words - 1}}}',
        "jobs": f'job (", " job){{0,{min(words, MOST_COLUMNS) - 1}}}',
        "TYPE": _one_of(kind for kind in get_args(ColumnType) if kind != "text"),
        "COMPARISON": _one_of(get_args(Comparison)),
        "ANSWER": _one_of([ANY, "yes", "no"]),
        "THROUGH": json.dumps(THROUGH),
        "SUBSTRING": f"%regex {json.dumps({'substring_chunks': copied})}",
    }
    return _RULES + "".join(f"{name}: {rule}\n" for name, rule in rules.items())


def _escaped(chunk: str) -> str:
    """As in a call's JSON. A break stays as it is, which no copy may hold."""
    if len(chunk) > 1:  # a word, or one of the format's own tags
        return chunk.replace("<", r"\u003c")
    return "\\" + chunk if chunk in '"\\' else chunk


def _one_of(texts: Iterable[str]) -> str:
    return " | ".join(json.dumps(json.dumps(text)) for text in texts)
