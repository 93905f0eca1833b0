"""Search and read tools over documents."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from parl.corpus.documents import Document
from parl.corpus.index import Index
from parl.corpus.page_search import PageSearch, page_heading, source_of
from parl.corpus.passage_search import PassageSearch
from parl.swarm.tools import Sourced, Tool, ToolError


class Corpus:
    def __init__(
        self,
        documents: Sequence[Document] | Path,
        results: int,
        snippet_chars: int,
        page_chars: int,
        unit: Literal["passages", "pages"] = "passages",
    ) -> None:
        """The index of a file or a folder is kept on disk."""
        search = PassageSearch if unit == "passages" else PageSearch
        cut = partial(search.cut, chars=snippet_chars)
        if isinstance(documents, Path):
            self._index = Index.open(documents, f"{unit}-{snippet_chars}", cut, page_chars)
        else:
            self._index = Index.of(documents, cut, page_chars)
        self._search = search(self._index, results, snippet_chars)
        self.hits = self._search.hits

    @property
    def tools(self) -> list[Tool]:
        return [Tool(self._search.search), Tool(self.read)]

    async def read(self, id: str, page: int = 1) -> str:
        """Read one page of a document."""
        name = id.encode(errors="replace").decode()
        document = self._index.document(name) or self._index.document(name.strip("[] "))
        if document is None:
            raise ToolError(f"no document has the id {id!r}; use search first")
        if not 1 <= page <= document.pages:
            raise ToolError(f"{id} has pages 1 to {document.pages}")
        text = self._index.page(document, page)
        return Sourced(f"{page_heading(document, page)}: {text}", [source_of(document, page, text)])
