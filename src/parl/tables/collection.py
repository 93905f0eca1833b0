"""Matching: from a row's name to the documents, sections and table rows that are about it."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from parl.cells import Source, WhyEmpty
from parl.corpus.documents import Document
from parl.corpus.entries import Entry, Indexed
from parl.corpus.index import Index, Indexer
from parl.corpus.notices import Remark
from parl.files.text import MAX_FILE_MIB
from parl.swarm.changing import Changing
from parl.tables.indexing import Kind, Subject, cut
from parl.tables.labels import label_keys, label_stems
from parl.tables.names import (
    LEGAL_FORMS,
    full_key,
    is_part_of,
    name_words,
    short_key,
    short_words,
    without_asides,
)
from parl.tables.workers import Excerpt, Field, Row

ANY_KEY = "name"  # lists a row for each document, or each row of one that is a table
_WHOLE_PAGES = MAX_FILE_MIB << 20  # nothing here reads by the page
_OF_FILES = {*label_stems("document file page report pdf")}
_TOTAL = re.compile(r"(?i)(?:grand |sub-?)?totals?")
_NAMED = 5
_KEPT_ROWS = 256
_OPENING_EXCERPTS = 5


class Match(NamedTuple):
    """A row, or why there is none."""

    row: Row | None
    why_empty: WhyEmpty | None = None
    note: str = ""


class Listed(NamedTuple):
    document: str
    # Stays when other files or rows come, which may change a row's name or give it to another.
    identity: str


class _Place(NamedTuple):
    subject: Subject
    document: Indexed
    entries: range


class _Edition(NamedTuple):
    rows: "_Rows"
    # These remember, and so end with their edition.
    match: Callable[..., Match]
    listing: Callable[[str], dict[str, Listed]]


class Collection(Changing[_Edition]):
    """A corpus as rows. It is indexed when a table first needs it."""

    def __init__(self, documents: Sequence[Document] | Path, follow_links: bool = False) -> None:
        super().__init__()
        self._indexer = Indexer(documents, "tables", cut, _WHOLE_PAGES, follow_links, ["tables"])
        self._last_key: str | None = None
        self.follow_links = follow_links

    def _after(self, earlier: _Edition | None) -> _Edition:
        index = self._indexer.latest(earlier.rows.index if earlier else None)
        if earlier and earlier.rows.index is index:
            return earlier
        rows = _Rows(index)
        return _Edition(rows, lru_cache(_KEPT_ROWS)(rows.match), lru_cache(4)(rows.listing))

    def knows(self, name: str) -> bool:
        """Whether something has this whole name, but for spelling and a legal form."""
        return self.state.rows.index.has(f"={short_key(name)}") and bool(short_key(name))

    def has_label(self, label: str) -> bool:
        return any(self.state.rows.index.has(f":{key}") for key in label_keys(label))

    def match(self, name: str, is_listed: bool = False, left_out: Sequence[str] = ()) -> Match:
        """By the whole name, or else by a part of one. Where several fit, none is guessed.
        `is_listed` says that the name is one of `every_name`. The documents `left_out` fit none."""
        rows, match, listing = self.state
        if is_listed and not rows.has_listed and self._last_key is not None:
            listing(self._last_key)  # the list was made before the documents changed
        return match(name, rows.listed.get(name) if is_listed else None, tuple(left_out))

    def every_name(self, key: str) -> list[str]:
        """Every document, in order. A table or a list of records of `key`s gives its rows instead,
        and so does a document that is nothing but a table."""
        return list(self.listing(key))

    def listing(self, key: str) -> dict[str, Listed]:
        """By `every_name`."""
        self._last_key = key
        return self.state.listing(key)

    def identities(self, key: str, names: Sequence[str]) -> list[str]:
        """Of rows, however a user's question spelled their case."""
        listing = self.listing(ANY_KEY) | self.listing(key)
        folded = {name.casefold(): own for name, own in listing.items()}
        found = (listing.get(name) or folded.get(name.casefold()) for name in names)
        return [own.identity if own else name for name, own in zip(names, found, strict=True)]

    @property
    def path(self) -> Path:
        """Of the file or the folder."""
        assert isinstance(self._indexer.documents, Path)
        return self._indexer.documents

    @property
    def index(self) -> Index:
        return self.state.rows.index

    @property
    def remarks(self) -> Sequence[Remark]:
        """On what could not be read."""
        return self._indexer.remarks


class _Rows:
    """The rows of one edition of the index."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.listed: dict[str, _Place] = {}  # by `every_name`, where a name alone would not do
        self.has_listed = False

    def match(self, name: str, place: _Place | None, left_out: Sequence[str]) -> Match:
        places = [place] if place and place.document.id not in left_out else []
        places = places or self._wholly_named(name, left_out)
        places = places or self._partly_named(name, left_out)
        if not places:
            return Match(None, WhyEmpty.NO_DOCUMENT)
        if namesakes := _namesakes(places):
            more = f" and {len(namesakes) - _NAMED} more" if namesakes[_NAMED:] else ""
            return Match(None, WhyEmpty.AMBIGUOUS, f"it fits {', '.join(namesakes[:_NAMED])}{more}")
        excerpts = self._excerpts(places)
        if not excerpts:
            return Match(None, WhyEmpty.NOTHING_FOUND, f"{places[0].document.id} has no text")
        # A question may use the name only if the text does.
        opening = " ".join(excerpt.source.passage for excerpt in excerpts[:_OPENING_EXCERPTS])
        words, used = short_words(name), set(name_words(opening))
        is_used = 2 * len(used.intersection(words)) >= len(words) and "_" not in name
        return Match(Row(name, excerpts, without_asides(name) if is_used else ""))

    def listing(self, key: str) -> dict[str, Listed]:
        self.has_listed = True
        by_files = bool(_OF_FILES.intersection(label_stems(key)))
        listed: dict[str, list[_Place]] = {}
        for place in self._places(f"#{noun}" for noun in label_keys(key) if key != ANY_KEY):
            if label_keys(place.subject.noun) & label_keys(key):
                listed.setdefault(place.document.id, []).append(place)
        documents = self.index.documents()
        titles = Counter(
            name for document in documents for name in {document.title, document.heading}
        )
        names: dict[str, tuple[_Place, str]] = {}
        for document in documents:
            rows = listed.get(document.id, [])
            if not (by_files or rows[1:]):
                rows = self._only_table(document)
            is_file = by_files or document.title in document.heading or titles[document.heading] > 1
            own = document.title if is_file or ": " in document.heading else document.heading
            own = own if own and titles[own] == 1 else document.id
            if rows[1:]:
                for name, place, identity in self._told_apart(rows):
                    names.setdefault(name, (place, identity))
                continue
            whole = _Place(Subject(own, Kind.FILE), document, range(document.first, document.end))
            names.setdefault(own, (whole, f"file:{document.id}"))
            if by_files or without_asides(own) != own or f"{own} (1)" in titles:  # a copy
                self.listed[own] = whole
        # Among files, or within one table, mA is not MA.
        forms = {
            name: (name.casefold(), place.subject.size and place.document.id)
            for name, (place, _) in names.items()
        }
        counts = Counter(forms.values())
        self.listed |= {name: names[name][0] for name, form in forms.items() if counts[form] > 1}
        keys = set(map(full_key, names))  # Acme Ltd is Acme
        is_same = (
            name for name in names if full_key(name) != short_key(name) and short_key(name) in keys
        )
        repeated = set(is_same) - self.listed.keys()
        return {
            name: Listed(place.document.id, identity)
            for name, (place, identity) in names.items()
            if name not in repeated
        }

    def _told_apart(self, rows: list[_Place]) -> Iterator[tuple[str, _Place, str]]:
        """Rows of one table that share a name, or that have only a number, are each their own.
        Their identity is then their text."""
        counts = Counter((place.subject.name, self._heading_over(place)) for place in rows)
        for number, place in enumerate(rows, start=1):
            name = identity = place.subject.name
            if counts[name, self._heading_over(place)] > 1 or name.isdigit():
                text = [
                    place.document.id,
                    name,
                    *(own.text for own in self.index.entries(place.entries)),
                ]
                identity = f"row:{hashlib.sha256(ascii(text).encode()).hexdigest()[:16]}"
                name = f"{name} ({place.document.id}, row {number})"
                self.listed[name] = place
            if not _TOTAL.fullmatch(place.subject.name):
                yield name, place, identity

    def _heading_over(self, place: _Place) -> tuple[object, ...]:
        """Which table a row is in."""
        _, entry = self.index.entry(place.entries.start)
        return *entry.headings, *(label for label, *_ in entry.fields[:2])

    def _only_table(self, document: Indexed) -> list[_Place]:
        """Its rows, by their first names, or by their last if only those tell them apart."""
        names, numbers = [], range(document.first, document.end)
        for entry in self.index.entries(numbers):
            rows = [Subject(*values) for values in entry.subjects if values[1] == Kind.ROW]
            if not rows or len(entry.fields) < 3 or entry.fields[-1][1] == entry.fields[-2][1]:
                return []
            names.append((rows[0], rows[-1]))
        firsts, lasts = zip(*names, strict=True)
        is_apart = len(set(lasts)) == len(lasts) and len({last.noun for last in lasts}) == 1
        is_worded = all(any(map(str.isalpha, last.name)) for last in lasts)
        own = lasts if is_apart and is_worded and len(set(firsts)) < len(firsts) else firsts
        pairs = zip(own, numbers, strict=True)
        return [_Place(subject, document, range(at, at + 1)) for subject, at in pairs]

    def _wholly_named(self, name: str, left_out: Sequence[str]) -> list[_Place]:
        key = short_key(name)
        # A file's name may run a company's words together, as in ACMECORP_2024.
        glued = {full_key(name), *(key + form for form in LEGAL_FORMS)} if key else set()
        places = self._places([f"={key}"], left_out)
        places = [place for place in places if short_key(place.subject.name) == key]
        stated = [place for place in places if place.subject.kind != Kind.MENTION]
        exact = [place for place in stated if place.subject.name == name.strip()]
        same = [place for place in stated if full_key(place.subject.name) == full_key(name)]
        if exact and Kind.FILE in {place.subject.kind for place in exact} and _namesakes(same):
            return exact
        if same and _namesakes(stated):
            return same
        if without_asides(name) != name:  # Mercury (planet) is not Mercury (element)
            stated = [place for place in stated if place in same or "(" not in place.subject.name]
        others = self._places(glued - {key}, left_out)
        in_files = (place for place in others if place.subject.kind == Kind.FILE)
        mentioned = [place for place in places if place.subject.kind == Kind.MENTION]
        return (key and stated) or [
            *mentioned,
            *(place for place in in_files if glued.intersection(name_words(place.subject.name))),
        ]

    def _partly_named(self, name: str, left_out: Sequence[str]) -> list[_Place]:
        places = [
            place
            for place in self._places(short_words(name), left_out, every=True)
            if is_part_of(name, place.subject.name) and not _is_identifier(place)
        ]
        if without_asides(name) != name:
            places = [place for place in places if "(" not in place.subject.name]
        for kinds in (Kind.FILE, Kind.TITLE, Kind.FOLDER, Kind.ROW), (Kind.MENTION,):
            if own := [place for place in places if place.subject.kind in kinds]:
                return own
        # A heading such as "Trade with Chile" is not about Chile alone.
        starts = (
            place for place in places if name_words(place.subject.name)[0] == short_words(name)[0]
        )
        return [place for place in starts if len(name_words(place.subject.name)) <= 4]

    def _places(
        self, words: Iterable[str], left_out: Sequence[str] = (), every: bool = False
    ) -> list[_Place]:
        """The subjects that start at entries with any of the index's words, or with `every` one."""
        places = []
        for number in self.index.having(words, every).tolist():
            document, entry = self.index.entry(number)
            for subject in (Subject(*values) for values in entry.subjects):
                end = number + subject.size if subject.size else document.end
                places.append(_Place(subject, document, range(number, end)))
        return [place for place in places if place.document.id not in left_out]

    def _excerpts(self, places: list[_Place]) -> list[Excerpt]:
        """A document of its own comes before what others say of it."""
        excerpts, seen = [], set[int]()
        for _, document, numbers in sorted(places, key=lambda place: bool(place.subject.size)):
            if numbers.start in seen and numbers[-1] in seen:
                continue
            for number, entry in zip(numbers, self.index.entries(numbers), strict=True):
                if entry.text and number not in seen:
                    fields = tuple(Field(label, (start, end)) for label, start, end in entry.fields)
                    excerpts.append(Excerpt(source_of(document, entry), fields))
            seen.update(numbers)
        return excerpts


def source_of(document: Indexed, entry: Entry) -> Source:
    heading = " > ".join(dict.fromkeys([document.heading, *entry.headings]))
    return Source(document.id, entry.page or None, heading, entry.text, entry.line or None)


def _is_identifier(place: _Place) -> bool:
    """One that is stated as such, like pytest-xdist, is not short for its first word."""
    name, stated = place.subject.name, place.document.heading
    is_stated = place.subject.kind != Kind.FILE or (
        place.document.title in stated and stated != place.document.title
    )
    return is_stated and bool(re.fullmatch(r"[a-z0-9]+(?:[-_.][a-z0-9]+)+", name))


def _namesakes(places: list[_Place]) -> list[str]:
    """What the places are called, unless they are all about one subject."""
    # A document has several names, of which the shortest says who it is.
    names: dict[object, Subject] = {}
    for subject, document, entries in sorted(places, key=lambda place: -len(place.subject.name)):
        names[document.id, entries] = subject
    keys = {full_key(subject.name) for subject in names.values()}
    plain = {short_key(subject.name) for subject in names.values()}
    is_mention = any(subject.kind == Kind.MENTION for subject in names.values())
    if len(plain) == 1 and len(keys - plain) <= 1 and not (is_mention and len(names) > 1):
        return []
    namesakes = {
        place.subject.name if place.subject.size else place.document.id for place in places
    }
    return sorted(namesakes) if len(namesakes) > 1 else []
