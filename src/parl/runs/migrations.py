"""What earlier releases stored, as this one would have written it.

Settings go by their dotted keys. Names are spelled out here, because they are those of the past.
Traces need nothing: every field that a later format added has a default.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from parl.errors import ParlError
from parl.runs.checkpoints import Progress
from parl.runs.folder import RunFolder
from parl.runs.settings import read_settings
from parl.runs.shipped import SHIPPED

# What a run or an export before format 4 was trained with, where it says nothing else.
EARLIER_DEFAULTS = {
    "delegation.tools": ["create_subagent", "assign_task"],
    "tools.search": "pages",
    "tasks.split": "all",
}
# Which an agent without tools or sub-agents was given too: without a judge, and with one.
_EARLIER_PROMPTS = (
    "Answer the question, with the help of your tools. Give the answer alone, in as few words as "
    "it takes. Write a table in Markdown.",
    "Answer the question, with the help of your tools. Be complete and brief.",
)
_EARLIER_ROUTER = {"input.profile": False, "model.table_pass": False}
_TOYS = re.compile(r"^parl\.tasks\.(?=(?:geo|demo)\b)")
_STUDIES = re.compile(
    r"^parl\.tasks\.(?=countdown\b|geo:geo_|geo\.(?:borders|fallible|parcels|register|variants|workers)\b)"
)
# Recipes that were built in and are now in studies/, with their families, which exports name.
STUDY_RECIPES = {
    "countdown": "parl_studies.countdown:countdown",
    "geo-borders": "parl_studies.geo:geo_borders",
    "geo-fallible": "parl_studies.geo:geo_fallible",
    "geo-memory": "parl_studies.geo:geo_overlapping",
    "geo-parcels": "parl_studies.geo:geo_parcels",
    "geo-register": "parl_studies.geo:geo_register",
    "geo-smollm2": "parl_studies.geo:geo_for_pretrained",
    "geo-wide": "parl_studies.geo:geo_wide",
    "geo-workers": "parl_studies.geo:geo_workers",
}
FORMAT_3_READER = SHIPPED / "format-3-reader"
_FORMAT_3_PATH = str(Path("shipped/reader/checkpoints/step-000016"))


def migrated(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that name code or a model which has since moved, with today's names."""
    tools = values.get("delegation.tools")
    # Up to format 3, `builtin:reader` searched. Now it plans tables.
    searches = isinstance(tools, list) and "assign_each" in tools and "fill_table" not in tools

    def renamed(name: str) -> str:
        if name.endswith(_FORMAT_3_PATH) or (searches and name == "builtin:reader"):
            return str(FORMAT_3_READER)
        return _TOYS.sub("parl.toys.", _STUDIES.sub("parl_studies.", name))

    return {
        key: renamed(value) if isinstance(value, str) else value for key, value in values.items()
    }


def pinned_settings(folder: RunFolder) -> dict[str, Any]:
    """What an earlier run has to keep, though the default or its recipe has changed since."""
    if folder.manifest()["format"] >= 4:
        return {}
    stored = read_settings(folder.config)
    earlier = dict(EARLIER_DEFAULTS)
    if stored.get("budget.subagents") == 0 and stored.get("task_family") == "":
        earlier["tasks.system_prompt"] = _EARLIER_PROMPTS[bool(stored.get("judge.endpoint"))]
    return {key: value for key, value in earlier.items() if (stored.get(key) or value) == value}


def run_settings(folder: RunFolder) -> dict[str, Any]:
    return read_settings(folder.config) | pinned_settings(folder)


def export_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    return EARLIER_DEFAULTS | dict(stored)


def router_settings(folder: RunFolder) -> dict[str, Any]:
    return _EARLIER_ROUTER | read_settings(folder.config)


def with_start(progress: Progress, folder: RunFolder) -> Progress:
    """Up to format 3, only the trace kept how the model before RL had done."""
    trace = folder.traces("validation").get(0)
    if progress.start_value is not None or not (trace and folder.checkpoints.steps()):
        return progress
    with trace.open(encoding="utf-8") as lines:
        scored = [episode for episode in map(json.loads, lines) if episode["score"] is not None]
    return replace(
        progress,
        best_value=progress.best_value if progress.best_step else None,
        start_value=fmean(episode["reward"] or 0.0 for episode in scored),
        start_score=fmean(episode["score"] for episode in scored),
    )


def idle_share(metrics: Mapping[str, float]) -> float:
    """Of the sub-agents, those that finished no real work. Earlier runs did not count them."""
    if "idle_subagents" in metrics:
        return metrics["idle_subagents"] / metrics["subagents"]
    # With forks, the rate of delegation is that of a group's first episodes alone.
    return max(1 - metrics["r_finish"] / metrics["delegation_rate"], 0.0)


def check_has_checkpoints(folder: RunFolder, model: Path) -> None:
    """Before format 3, `parl rl` kept only its model."""
    if folder.metrics.exists() and folder.manifest()["format"] < 3:
        raise ParlError(
            f"{folder.path} is from before runs had checkpoints. To go on from its model, choose "
            f"another --out and add --set weights={model}"
        )
