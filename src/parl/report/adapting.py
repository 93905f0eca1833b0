"""What the report says of a run of `parl adapt`, from the outcome that it wrote."""

import json
from typing import Any

from parl.runs.folder import RunFolder

OUTCOME = "adapted.json"


def adapted(folder: RunFolder) -> dict[str, Any]:
    """Nothing, while it is still running."""
    if not (path := folder.path / OUTCOME).exists():
        return {}
    outcome = json.loads(path.read_bytes())
    return {"headline": _headline(outcome), "comparison": "", "columns": outcome["columns"]}


def _headline(outcome: dict[str, Any]) -> str:
    before, after = (f"{outcome[policy]:.2f}" for policy in ("start", "adapted"))
    change = f"{'raised' if outcome['gain'] > 0 else 'lowered'} the share of right cells"
    change = f"{change} from {before} to {after}"
    change = change if outcome["gain"] else f"left the share of right cells at {before}"
    if outcome["kept"] == "adapted":
        kept = "and the run keeps the adapted model"
    elif outcome["gain"] > 0:
        kept = f"but the plain loop has {outcome['plain']:.2f}, so the run keeps the start"
    else:
        kept = "so the run keeps the start"
    return f"On {outcome['held_out_rows']} held-out rows, adapting {change}, {kept}."
