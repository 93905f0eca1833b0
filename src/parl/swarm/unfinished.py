"""What an episode has to show when a budget cut its work short."""

from parl.episode import Call, Transcript
from parl.swarm.delegation import ASSIGN_EACH, ASSIGN_TASK
from parl.swarm.notebook import CALL_EACH, KEEP_NOTE
from parl.swarm.references import rows


def finished_rows(agent: Transcript) -> str:
    """Its notes, and a row for each assignment that got a reply."""
    replied = [part for part in _assignments(agent).values() if not part.failed]
    return "\n".join(filter(None, [*_notes(agent), rows(replied)]))


def missing_items(agent: Transcript) -> list[str]:
    """The items and tasks that got no reply, however often they were asked for."""
    missing = [name for name, part in _assignments(agent).items() if part.failed]
    if agent.answer is not None:
        # The orchestrator may have gone on to look some of them up itself.
        done = {
            name for call in agent.calls if call.name == CALL_EACH.name for name in _items(call)
        }
        return [name for name in missing if name not in done]
    noted = {
        line.strip("| ").partition("|")[0].strip() for line in "\n".join(_notes(agent)).split("\n")
    }
    looked_up = [
        name for call in agent.calls if call.name == CALL_EACH.name for name in _items(call)
    ]
    return [name for name in dict.fromkeys(missing + looked_up) if name not in noted]


def _assignments(agent: Transcript) -> dict[str, Call]:
    """By item or prompt, the latest that succeeded, or else one that failed."""
    found: dict[str, Call] = {}
    for call in agent.calls:
        parts: list[Call] = []
        if call.name == ASSIGN_EACH.name:
            parts = call.each or [Call(call.name, item=item, failed=True) for item in _items(call)]
        elif call.name == ASSIGN_TASK.name and (prompt := call.arguments.get("prompt")):
            reply = call.subagent.answer if call.subagent else None
            parts = [Call(call.name, result=reply, failed=call.failed, item=str(prompt))]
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
    return list(map(str, items)) if isinstance(items, list) else []
