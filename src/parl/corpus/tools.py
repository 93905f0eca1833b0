"""Search and read tools over documents."""

from collections.abc import Sequence
from typing import Literal

from parl.corpus.documents import Document, pages_of
from parl.corpus.page_search import PageSearch, page_heading
from parl.corpus.passage_search import PassageSearch
from parl.swarm.tools import Tool, ToolError


class Corpus:
    def __init__(
        self,
        documents: Sequence[Document],
        results: int,
        snippet_chars: int,
        page_chars: int,
        unit: Literal["passages", "pages"] = "passages",
    ) -> None:
        self._pages = {document: pages_of(document.text, page_chars) for document in documents}
        self._by_id = {document.id: document for document in documents}
        search = PassageSearch if unit == "passages" else PageSearch
        self._search = search(self._pages, results, snippet_chars)
        self.hits = self._search.hits

    @property
    def tools(self) -> list[Tool]:
        return [Tool(self._search.search), Tool(self.read)]

    async def read(self, id: str, page: int = 1) -> str:
        """Read one page of a document."""
        document = self._by_id.get(id) or self._by_id.get(id.strip("[] "))
        if document is None:
            raise ToolError(f"no document has the id {id!r}; use search first")
        pages = self._pages[document]
        if not 1 <= page <= len(pages):
            raise ToolError(f"{id} has pages 1 to {len(pages)}")
        return f"{page_heading(document, page, len(pages))}: {pages[page - 1]}"
