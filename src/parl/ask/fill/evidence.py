"""What the documents say of a sheet's names, and what an answer rests on."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from parl.cells import Cell, WhyEmpty
from parl.spending.cache import key_of
from parl.tables.collection import Collection, Match


class Basis(NamedTuple):
    """Digests, which change when an answer has to be asked again."""

    row: str  # of its row's passages
    corpus: str  # of all files, if an agent may have looked anywhere


class Evidence:
    """`own` are the sheet, its copy and the traces, which may lie among the documents."""

    def __init__(
        self,
        collection: Collection | None,
        corpus: Path | None,
        own: Sequence[Path],
        context: Mapping[str, Any],
    ) -> None:
        self._collection, self._context = collection, context
        self._corpus = corpus and corpus.resolve()
        places = [path.resolve() for path in own]
        inside = (path for path in places if self._corpus in path.parents)
        self.left_out = [path.relative_to(self._corpus or "").as_posix() for path in inside]
        self._rows: dict[str, tuple[str, frozenset[str]]] = {}

    def is_name(self, text: str) -> bool:
        return bool(self._collection and self._collection.knows(text) and self.is_found(text))

    def is_found(self, text: str) -> bool:
        return self._match(text).why_empty is not WhyEmpty.NO_DOCUMENT

    def is_label(self, text: str) -> bool:
        return bool(self._collection and self._collection.has_label(text))

    def basis_of(self, cell: Cell) -> Basis:
        """Workers see only the row's passages. Agents that search can find or miss any."""
        digest, documents = self._of_row(cell.row)
        is_by_worker = bool(cell.worker) or cell.why_empty in (
            WhyEmpty.NO_DOCUMENT,
            WhyEmpty.AMBIGUOUS,
        )
        is_own = cell.source and cell.source.document in documents and not cell.is_marked
        return Basis(digest, "" if is_by_worker or is_own else self.stamp)

    def holds(self, name: str, basis: Basis) -> bool:
        return basis.row == self._of_row(name)[0] and (
            not basis.corpus or basis.corpus == self.stamp
        )

    def note_rows(self, names: Iterable[str], with_stamp: bool) -> None:
        """Before they are read, so that a change during the reading shows as one."""
        _ = with_stamp and self.stamp, [*map(self._of_row, names)]

    def _of_row(self, name: str) -> tuple[str, frozenset[str]]:
        """Its digest and its documents."""
        if name not in self._rows:
            match = self._match(name)
            sources = [excerpt.source for excerpt in match.row.excerpts] if match.row else []
            digest = key_of([*map(vars, sources)], match.why_empty, match.note, self._context)
            self._rows[name] = digest[:16], frozenset(source.document for source in sources)
        return self._rows[name]

    @cached_property
    def stamp(self) -> str:
        """Empty without a corpus."""
        if not self._corpus:
            return ""
        digest = hashlib.sha256()
        files = [self._corpus] * self._corpus.is_file()
        for folder, _, names in os.walk(self._corpus):
            files += (Path(folder, name) for name in names)
        for file in sorted(files):
            name = file.relative_to(self._corpus)
            is_own = any(name.is_relative_to(own) for own in self.left_out)
            if not (is_own or any(part.startswith((".", "~$")) for part in name.parts)):
                with suppress(OSError):
                    state = file.stat()
                    digest.update(ascii((name.parts, state.st_size, state.st_mtime_ns)).encode())
        return digest.hexdigest()[:16]

    def _match(self, name: str) -> Match:
        if not self._collection:
            return Match(None, WhyEmpty.NO_DOCUMENT)
        return self._collection.match(name, left_out=self.left_out)
