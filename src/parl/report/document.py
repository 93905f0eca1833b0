"""A whole page in one text. Data goes in as JSON, and scripts put text into it only as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

MARK = '<meta name="generator" content="parl">'
_ASSETS = Path(__file__).parent / "assets"
_SHARED_SCRIPTS = ("dom.js", "lanes.js", "answer.js")


def document(title: str, scripts: Sequence[str], data: object, connects: bool = False) -> str:
    """The browser runs no other script. Only a page that `connects` may call its own server."""
    script = "\n".join(map(_asset, (*_SHARED_SCRIPTS, *scripts)))
    return Template(_asset("page.html")).substitute(
        mark=MARK,
        title=title,
        connect="'self'" if connects else "'none'",
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # So that no text can close its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
