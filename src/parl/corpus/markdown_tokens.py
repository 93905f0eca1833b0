"""A text's Markdown blocks, in a small part of the memory that markdown-it's own tokens take."""

import re
from collections import deque
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Blocks only, and without the rules that would hide text or take indented prose for code.
_MARKDOWN = MarkdownIt().enable("table").disable(["code", "html_block", "reference"])
_USED = {"heading_open", "list_item_open", "list_item_close", "inline", "fence", "hr"}


class BlockToken(NamedTuple):
    type: str  # as markdown-it names it, or "table"
    line: int | None
    content: str = ""
    tag: str = ""
    markup: str = ""
    info: str = ""
    rows: tuple[tuple[int, tuple[str, ...]], ...] = ()  # a table's, each with its line


def tokens_of(text: str) -> deque[BlockToken]:
    tokens = _Tokens()
    _MARKDOWN.block.parse(
        re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd"), _MARKDOWN, {}, tokens
    )
    tokens.append(Token("end", "", 0))
    return tokens.kept


class _Tokens(list[Token]):
    """The parser appends a token and then fills it in, so each is read when the next one comes."""

    def __init__(self) -> None:
        self.kept: deque[BlockToken] = deque()
        self._last = Token("start", "", 0)
        self._rows: list[tuple[int, tuple[str, ...]]] = []
        self._cells: list[str] | None = None
        self._row_line = 0

    def append(self, following: Token) -> None:
        token, self._last = self._last, following
        if self._cells is not None:
            if token.type == "inline":
                self._cells.append(token.content)
            elif token.type == "tr_close":
                self._rows.append((self._row_line, tuple(self._cells)))
                self._cells = None
        elif token.type == "tr_open":
            self._row_line, self._cells = token.map[0] if token.map else 0, []
        elif token.type == "table_close":
            self.kept.append(BlockToken("table", self._rows[0][0], rows=tuple(self._rows)))
            self._rows = []
        elif token.type in _USED:
            about = token.content, token.tag, token.markup, token.info
            self.kept.append(BlockToken(token.type, token.map[0] if token.map else None, *about))
