"""The recipes that come with the package. Only their files name a task family."""

import tomllib
from functools import cache
from pathlib import Path

RECIPES = Path(__file__).parent.parent / "recipes"
STARTER = "starter"
# The tiny models in the package, by their names.
STARTERS = {path.name: path for path in RECIPES.glob(f"*{STARTER}")}
# What `parl train` runs when it is given neither a recipe nor tasks or tools.
DEFAULT_RECIPE = (RECIPES / "DEFAULT").read_text(encoding="utf-8").strip()


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in RECIPES.glob("*.toml")}


@cache
def task_family_of(recipe: str) -> str:
    return str(tomllib.loads(built_in_recipes()[recipe].read_text("utf-8")).get("task_family", ""))


def built_in_families() -> dict[str, str]:
    """Each recipe's `task_family`, by the name of its function."""
    from parl.runs.migrations import STUDY_RECIPES

    names = [*filter(None, map(task_family_of, built_in_recipes())), *STUDY_RECIPES.values()]
    return {name.rpartition(":")[2]: name for name in names}
