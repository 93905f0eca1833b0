import re
import runpy
from pathlib import Path

from parl.config.recipes import load_settings
from parl.config.settings import Settings
from parl.runs.settings import flatten

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/settings_page.py"))
PAGE = SCRIPT["PAGE"].read_text(encoding="utf-8")
ROW = re.compile(r"^\| `([\w.]+)` \| `([^`]*)`(?: \(`([^`]*)`\))? \| [^|]+ \|$", re.MULTILINE)
ROLES = "model", "subagent", "late_subagent", "teacher", "judge"


def test_every_setting_is_described():
    settings = SCRIPT["settings_of"](Settings)
    assert [setting.key for setting in settings if not setting.field.description] == []


def test_the_page_is_current():
    assert SCRIPT["page"]() == PAGE, "run: python scripts/settings_page.py"


def test_the_page_lists_every_setting_once_with_its_default_and_its_value_in_geo():
    rows = [
        (key.replace("ROLE", role), default, in_geo or default)
        for key, default, in_geo in ROW.findall(PAGE)
        for role in (ROLES if "ROLE" in key else [""])
        if ".NAME." not in key
    ]
    assert sorted(key for key, _, _ in rows) == sorted(flatten(Settings().model_dump()))
    assert load_settings("geo", [f"{key}={default}" for key, default, _ in rows]) == Settings()
    in_geo = [f"{key}={value}" for key, _, value in rows]
    assert load_settings("geo", in_geo) == load_settings("geo")


def test_the_page_begins_with_twenty_settings():
    assert len(ROW.findall(PAGE.split("\n## ")[1])) == 20
