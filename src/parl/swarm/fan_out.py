"""One call that stands for many: a template, filled in for each item of a list."""

from typing import Any

from parl.swarm.tools import ToolError

ITEM = "{item}"
MAX_ITEMS = 10_000


def for_each(template: Any, items: list[str]) -> dict[str, Any]:
    """By item, the template with that item in place of `{item}`, as plain text.

    A template without `{item}` may be meant whole for a single item. For several, it is a mistake.
    """
    if not 0 < len(items) <= MAX_ITEMS:
        raise ToolError(f"give from 1 to {MAX_ITEMS} items")
    if len(items) > 1 and _filled(template, "") == template:
        raise ToolError(f"write {ITEM} where each item belongs")
    return {item: _filled(template, item) for item in map(str.strip, items)}


def _filled(template: Any, item: str) -> Any:
    if isinstance(template, list):
        return [_filled(part, item) for part in template]
    if isinstance(template, dict):
        return {name: _filled(part, item) for name, part in template.items()}
    return template.replace(ITEM, item) if isinstance(template, str) else template
