"""A whole page in one text. Data goes in as JSON, and scripts put text into it only as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

MARK = '<meta name="generator" content="parl">'
ASSETS = Path(__file__).parent / "assets"
_SHARED = [ASSETS / name for name in ("page.css", "dom.js", "lanes.js", "marking.js")]


def document(title: str, assets: Sequence[Path], data: object, connects: bool = False) -> str:
    """The browser runs no other script. Only a page that `connects` may call its own server."""
    script, style = (
        "\n".join(_text(path) for path in (*_SHARED, *assets) if path.suffix == suffix)
        for suffix in (".js", ".css")
    )
    return Template(_text(ASSETS / "page.html")).substitute(
        mark=MARK,
        title=title,
        connect="'self'" if connects else "'none'",
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # So that no text can close its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")
