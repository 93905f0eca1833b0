"""What the user is told of the parts of a corpus that were left out."""

import logging
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

_NAMED = 10


class Omitted(StrEnum):
    OTHER_KIND = "files of other kinds"
    LINK = "links that lead out of the corpus (to read them, set tools.follow_links)"
    UNREAD = "entries that cannot be read"
    EMPTY = "files without text"
    PART = "files in part"
    RECORD = "records without text"


class Remark(NamedTuple):
    why: str  # one of `Omitted`
    what: str


def notices_of(corpus: Path, remarks: Sequence[Remark]) -> list[str]:
    notices = []
    for why in Omitted:
        names = [remark.what for remark in remarks if remark.why == why]
        if why in (Omitted.OTHER_KIND, Omitted.RECORD):
            more = [f"and {len(names) - _NAMED} more"] if names[_NAMED:] else []
            listed = f" {'; '.join([*names[:_NAMED], *more])}"
        else:  # each needs its own remedy
            listed = "".join(f"\n  {name}" for name in names)
        notices += [f"{corpus}: left out {len(names)} {why}:{listed}"] if names else []
    return notices


def warn(notices: Iterable[str]) -> None:
    for notice in notices:
        logging.getLogger("parl").warning("%s", notice)
