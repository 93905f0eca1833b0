"""What an episode has to show when a budget cut its work short."""

from dataclasses import replace

from parl.episode import Call, StopReason, Transcript
from parl.swarm.delegation import ASSIGN_EACH, ASSIGN_TASK
from parl.swarm.notes import CALL_EACH, KEEP_NOTE
from parl.swarm.references import MISSING, rows
from parl.swarm.roster import SPENT, report_back


def finished_rows(agent: Transcript) -> str:
    """Its notes, and a row for each assignment that got a reply."""
    replied = [part for part in _assignments(agent).values() if not part.failed]
    return "\n".join(filter(None, [*_notes(agent), rows(replied)]))


def missing_items(agent: Transcript) -> list[str]:
    """The items and tasks that got no reply, and for which the agent wrote no row of its own."""
    failed = {name: part for name, part in _assignments(agent).items() if part.failed}
    if agent.stop_reason is StopReason.ANSWERED:
        # A task that failed may have been asked again in other words, or done in another way.
        wanted = [
            name
            for name, part in failed.items()
            if SPENT in str(part.result) or (part.subagent and "prompt" not in part.arguments)
        ]
    else:
        looked_up = (call for call in agent.calls if call.name == CALL_EACH.name)
        wanted = [*failed, *(name for call in looked_up for name in _items(call))]
    lines = "\n".join([*_notes(agent), agent.answer or ""]).split("\n")
    cells = (line.strip("| ").partition("|") for line in lines)
    written = {key.strip() for key, _, rest in cells if rest.strip() not in ("", MISSING)}
    return [name for name in dict.fromkeys(wanted) if name not in written]


def _assignments(agent: Transcript) -> dict[str, Call]:
    """By item or prompt, the latest that succeeded, or else one that failed."""
    found: dict[str, Call] = {}
    for call in agent.calls:
        parts: list[Call] = []
        if call.name == ASSIGN_EACH.name:
            parts = call.each or [Call(call.name, item=item, failed=True) for item in _items(call)]
        elif call.name == ASSIGN_TASK.name and (prompt := call.arguments.get("prompt")):
            parts = [replace(call, item=str(prompt))]
        elif call.subagent and call.is_background:
            report_back(part := replace(call, item=call.subagent.prompt), call.subagent)
            is_unwanted = call.subagent.stop_reason is StopReason.CANCELLED and agent.answer
            parts = [] if is_unwanted else [part]
        for part in parts:
            if part.item and (part.item not in found or not part.failed):
                found[part.item] = part
    return found


def _notes(agent: Transcript) -> list[str]:
    """With one whose call was too late to run."""
    calls = (call for call in agent.calls if call.name == KEEP_NOTE.name)
    return [text for call in calls if isinstance(text := call.arguments.get("text"), str)]


def _items(call: Call) -> list[str]:
    items = call.arguments.get("items")
    return [str(item).strip() for item in items] if isinstance(items, list) else []
