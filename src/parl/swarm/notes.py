"""The tools with which one agent does wide work alone. Their docstrings are what it is told."""

from functools import partial
from typing import Any

from parl.episode import Call
from parl.swarm.fan_out import for_each
from parl.swarm.tools import ToolError
from parl.swarm.workspace import SwarmTool, Workspace


def call_each(
    tool: str, arguments: dict[str, Any], items: list[str], *, call: Call, workspace: Workspace
) -> None:
    """Call a tool for each item, with {item} in the arguments replaced."""
    if tool not in workspace.tool_names:
        raise ToolError(f"tool must be one of: {', '.join(workspace.tool_names)}")
    is_row = workspace.references.items(items)
    call.each = [
        Call(tool, own_arguments, item=item, item_is_row=is_row[item])
        for item, own_arguments in for_each(arguments, list(is_row)).items()
    ]
    workspace.work.tool_calls += call.each
    workspace.work.afterwards.append(partial(workspace.notebook.show, call))


def keep_note(text: str, *, call: Call, workspace: Workspace) -> None:
    """Keep a note, drop the results so far and show any that wait. In your answer, {{notes}}
    stands for all notes and {{results}} for the latest results."""
    workspace.notebook.turn_page(call, workspace.transcript)
    workspace.references.notes.append(text)


CALL_EACH = SwarmTool(call_each)
KEEP_NOTE = SwarmTool(keep_note, has_references=True)
