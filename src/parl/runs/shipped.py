"""Trained swarms that come with the package, named `builtin:NAME`. Each is a run folder."""

from pathlib import Path

from parl.errors import ParlError

PREFIX = "builtin:"
SHIPPED = Path(__file__).parent.parent / "recipes" / "shipped"


def folder_of(source: str) -> Path:
    """The folder that `source` names, which is itself unless it starts with `builtin:`."""
    if not source.startswith(PREFIX):
        return Path(source)
    names = sorted(path.parent.name for path in SHIPPED.glob("*/run.json"))
    if (name := source.removeprefix(PREFIX)) not in names:
        raise ParlError(f"there is no {source}; choose from {', '.join(PREFIX + n for n in names)}")
    return SHIPPED / name


def is_shipped(folder: Path) -> bool:
    """Nothing may be written to one."""
    return folder.parent == SHIPPED
