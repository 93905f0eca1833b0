"""The user's functions, under the descriptions that the model was trained with."""

import copy
import logging
from collections.abc import Sequence

from parl.errors import ParlError
from parl.serving.manifest import Manifest, ToolDescription
from parl.spending.tools import with_terms
from parl.swarm.tools import Tool
from parl.tasks.assembly import load_family
from parl.tasks.settings import TaskSettings
from parl.train.subject import Subject


def bind_tools(manifest: Manifest, subject: Subject) -> list[list[Tool]]:
    """The orchestrator's and the sub-agents'. Only `subject` says where their code is."""
    settings = subject.settings
    built_in = manifest.built_in and f"parl.tasks.geo:{manifest.built_in}"
    family = load_family(
        settings.task_family or built_in, TaskSettings(), settings.tools, subject.given
    )
    roles = [(manifest.tools, family.tools), (manifest.subagent_tools, family.subagent_tools)]
    wanted = {tool.name for described, _ in roles for tool in described}
    missing = {it.name for described, given in roles for it in described if not _named(it, given)}
    if missing:
        raise ParlError(
            f"the swarm was trained with tools that are not given: {', '.join(sorted(missing))}. "
            "Name each with --tool, or its documents with --corpus"
        )
    for name in {tool.name for _, given in roles for tool in given} - wanted:
        logging.getLogger("parl").warning("%s is left out: the swarm was not trained with it", name)
    bound = [
        [_as_trained(it, *_named(it, given)) for it in described] for described, given in roles
    ]
    return with_terms(bound, settings.tool, subject.accounts)


def _named(described: ToolDescription, tools: Sequence[Tool]) -> list[Tool]:
    return [tool for tool in tools if tool.name == described.name]


def _as_trained(described: ToolDescription, tool: Tool) -> Tool:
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
