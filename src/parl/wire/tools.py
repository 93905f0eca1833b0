"""Tools that a client declares and runs itself."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from parl.swarm.tools import Tool


class DeclaredTool(Tool):
    def __init__(self, name: str, description: str, parameters: dict[str, Any]) -> None:
        self.name, self.description, self.schema = name, description, parameters


def declared_tools(functions: Sequence[dict[str, Any]]) -> tuple[Tool, ...]:
    return _declared_tools(json.dumps(functions))


@lru_cache(maxsize=256)
def _declared_tools(functions: str) -> tuple[Tool, ...]:
    """The same objects each time, by which a codec finds the prompt that it has rendered."""
    return tuple(DeclaredTool(**function) for function in json.loads(functions))
