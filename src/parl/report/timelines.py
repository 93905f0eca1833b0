"""What the pages' scripts get of an episode's lanes and conversations."""

import json
from typing import Any

from parl.episode import Call, StopReason, Transcript, Turn
from parl.report.lanes import Lane, lanes_of, own_seconds

MOST_CHARACTERS = 8000
_LABELS = dict.fromkeys(("assign_task", "assign_each", "create_subagent"), "assign")
_LABELS |= {"start_task": "start", "wait_for": "wait"}


def timeline(top: Transcript, with_conversations: bool = True) -> list[dict[str, Any]]:
    """Without conversations, it has no system prompt, error, or tool's argument or result."""
    items = {
        id(part.subagent): cut(part.item)
        for agent in top.walk()
        for part in agent.parts
        if part.item
    }
    is_program = any(turn.critical_path for turn in top.turns)
    return [
        _outline(lane)
        | ({"name": "lead"} if is_program and lane.parent is None else {})
        | {"hasRole": is_program}
        | {"item": items.get(id(lane.agent))}
        | (_conversation(lane.agent) if with_conversations else {})
        for lane in lanes_of(top)
    ]


def label_of(turn: Turn, is_top: bool) -> str:
    """What a turn did, in a word or two."""
    if turn.cut_off:
        return "cut off"
    if any(call.malformed for call in turn.calls):
        return "malformed"
    if turn.calls:
        is_lost = all(call.failed for call in turn.calls)
        return "failed" if is_lost else _LABELS.get(turn.calls[0].name, turn.calls[0].name)
    return ("answer" if is_top else "reply") if turn.text.strip() else "empty"


def is_faulty(turn: Turn) -> bool:
    has_failed = any(call.failed for call in (*turn.calls, *turn.parts))
    return bool(turn.cut_off) or has_failed or not (turn.calls or turn.text.strip())


def cut(text: str) -> str:
    more = len(text) - MOST_CHARACTERS
    return f"{text[:MOST_CHARACTERS]}… [{more:,} more characters]" if more > 0 else text


def _outline(lane: Lane) -> dict[str, Any]:
    agent, is_top = lane.agent, lane.parent is None
    turns = [
        {
            "step": step,
            "from": round(turn.started, 3),
            "to": round(own_seconds(turn), 3),
            "label": label_of(turn, is_top),
            "faulty": is_faulty(turn),
        }
        for turn, step in zip(agent.turns, lane.steps, strict=True)
    ]
    return {
        "name": cut(agent.name),
        "parent": lane.parent,
        "began": round(lane.began, 3),
        "prompt": cut(agent.prompt),
        "reply": cut(agent.answer or "") if agent.stop_reason is StopReason.ANSWERED else None,
        "critical": {"steps": lane.is_critical, "seconds": lane.is_critical_in_seconds},
        "stop": agent.stop_reason or "running",
        "turns": turns,
    }


def _conversation(agent: Transcript) -> dict[str, Any]:
    messages = [
        {
            "thinking": cut(turn.reasoning),
            "text": cut(turn.text),
            "calls": list(map(_call, turn.calls)),
        }
        for turn in agent.turns
    ]
    return {"system": cut(agent.system_prompt), "error": agent.error, "messages": messages}


def _call(call: Call) -> dict[str, Any]:
    return {
        "name": call.name,
        "arguments": cut(json.dumps(call.arguments, ensure_ascii=False)),
        "result": cut(call.result or ""),
        "failed": call.failed,
    }
