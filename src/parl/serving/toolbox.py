"""The user's functions, under the descriptions that the model was trained with."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace

from parl.errors import ParlError
from parl.serving.manifest import Manifest, ToolDescription
from parl.swarm.tools import Tool
from parl.tasks.family import TaskFamily


def as_trained(manifest: Manifest, family: TaskFamily) -> TaskFamily:
    """With the exported prompt, and the family's tools under their exported descriptions."""
    roles = [(manifest.tools, family.tools), (manifest.subagent_tools, family.subagent_tools)]
    wanted = {tool.name for described, _ in roles for tool in described}
    missing = {
        tool.name for described, given in roles for tool in described if not _named(tool, given)
    }
    if missing:
        raise ParlError(
            f"the swarm was trained with tools that are not given: {', '.join(sorted(missing))}. "
            "Name each with --tool or --set tools.shared, or its documents with --corpus"
        )
    for name in {tool.name for _, given in roles for tool in given} - wanted:
        logging.getLogger("parl").warning("%s is left out: the swarm was not trained with it", name)
    own, delegated = (
        [_described(tool, *_named(tool, given)) for tool in described] for described, given in roles
    )
    prompt = manifest.system_prompt
    return replace(family, system_prompt=prompt, tools=own, subagent_tools=delegated)


def _named(described: ToolDescription, tools: Sequence[Tool]) -> list[Tool]:
    return [tool for tool in tools if tool.name == described.name]


def _described(described: ToolDescription, tool: Tool) -> Tool:
    """A docstring may have changed since, and a parameter with a default may have come."""
    then, now = (
        set(schema.get("properties", ())) for schema in (described.parameters, tool.schema)
    )
    if not (set(tool.schema.get("required", ())) <= then <= now):
        raise ParlError(
            f"{tool.name} was trained with the parameters ({', '.join(sorted(then))}), and now "
            f"has ({', '.join(sorted(now))})"
        )
    tool = copy.copy(tool)
    tool.description, tool.schema = described.description, described.parameters
    return tool
