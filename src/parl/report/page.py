"""The report's page. Data goes in as JSON, and its scripts put text into the page only as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

from parl.errors import ParlError
from parl.files import atomic
from parl.report.reading import read_source

MOST_SOURCES = 7  # as many as there are colours
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("dom.js", "charts.js", "verdict.js", "episodes.js", "main.js")
_MARK = '<meta name="generator" content="parl">'


def write_report(sources: Sequence[Path], out: Path) -> None:
    if len(sources) > MOST_SOURCES:
        raise ParlError(f"a report takes at most {MOST_SOURCES} runs, not {len(sources)}")
    if out.exists() and not (out.is_file() and _is_report(out)):
        raise ParlError(f"{out} exists and is not a report; choose another --out")
    data = json.dumps(list(map(read_source, sources)), separators=(",", ":"))
    script = "\n".join(map(_asset, _SCRIPTS))
    page = Template(_asset("page.html")).substitute(
        mark=_MARK,
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=data.replace("<", "\\u003c"),  # so that no text can close its element
    )
    atomic.write_text(out, page)


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK.encode() in file.read(1000)


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")
