"""The report's file."""

from collections.abc import Sequence
from pathlib import Path

from parl.errors import ParlError
from parl.report.document import ASSETS, MARK, document
from parl.report.reading import read_source
from parl.runs.folder import write_private

MOST_SOURCES = 7  # as many as there are colours
_PARTS = ("answer", "charts", "results", "episode", "list", "jobs", "report")
_ASSETS = [ASSETS / "report.css", *(ASSETS / f"{part}.js" for part in _PARTS)]


def write_report(sources: Sequence[Path], out: Path) -> None:
    if len(sources) > MOST_SOURCES:
        raise ParlError(f"a report takes at most {MOST_SOURCES} runs, not {len(sources)}")
    if out.exists() and not (out.is_file() and _is_report(out)):
        raise ParlError(f"{out} exists and is not a report; choose another --out")
    runs = [read_source(source, 1 / len(sources)) for source in sources]
    write_private(out, document("parl report", _ASSETS, runs))


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return MARK.encode() in file.read(1000)
