"""Search and read tools over documents."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from parl.corpus import page_search, passage_search
from parl.corpus.documents import Document
from parl.corpus.index import Index, Indexer
from parl.corpus.page_search import page_heading, source_of
from parl.swarm.changing import Changing
from parl.swarm.tools import Sourced, Tool, ToolError

MAX_QUERIES = 100


class Corpus(Changing[Index]):
    def __init__(
        self,
        documents: Sequence[Document] | Path,
        results: int,
        snippet_chars: int,
        page_chars: int,
        unit: Literal["passages", "pages"] = "passages",
        follow_links: bool = False,
    ) -> None:
        """The index of a file or a folder is kept on disk."""
        super().__init__()
        self._unit, self._results, self._snippet_chars = unit, results, snippet_chars
        search = passage_search if unit == "passages" else page_search
        cut = partial(search.cut, chars=snippet_chars)
        self._indexer = Indexer(documents, f"{unit}-{snippet_chars}", cut, page_chars, follow_links)
        self.open()

    def _after(self, earlier: Index | None) -> Index:
        return self._indexer.latest(earlier)

    @property
    def tools(self) -> list[Tool]:
        search = self.search if self._unit == "passages" else self._search_pages
        return [_CorpusTool(self, "search", search), _CorpusTool(self, "read", self.read)]

    def hits(self, query: str | Sequence[str]) -> str:
        if self._unit == "passages":
            return passage_search.hits(self.state, query, self._results)
        assert isinstance(query, str)
        return page_search.hits(self.state, query, self._results, self._snippet_chars)

    # Async, so that they run without a thread and the order of results never depends on timing.
    async def search(self, query: str | list[str]) -> str:
        """Find passages by keywords, for one query or several."""
        # Models also write several queries as one text, and no keyword has a bar in it.
        queries = query.split(" | ") if isinstance(query, str) else query
        if len(queries) > MAX_QUERIES:
            raise ToolError(f"give at most {MAX_QUERIES} queries")
        return self.hits(queries)

    async def _search_pages(self, query: str) -> str:
        """Find documents by keywords. Each hit starts with the document's [id]."""
        return self.hits(query)

    async def read(self, id: str, page: int = 1) -> str:
        """Read one page of a document."""
        index = self.state
        document = index.document(id) or index.document(id.strip("[] "))
        if document is None:
            raise ToolError(f"no document has the id {id!r}; use search first")
        if not 1 <= page <= document.pages:
            raise ToolError(f"{id} has pages 1 to {document.pages}")
        text = index.page(document, page)
        return Sourced(f"{page_heading(document, page)}: {text}", [source_of(document, page, text)])


class _CorpusTool(Tool):
    def __init__(self, corpus: Corpus, name: str, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.name, self.collection = name, corpus
