"""An episode as lanes of turns, with what each agent read and wrote."""

import json
from typing import Any

from parl.episode import Call, Episode, Transcript, Turn
from parl.report.lanes import lanes_of

MOST_CHARACTERS = 8000


def timeline(episode: Episode, title: str) -> dict[str, Any]:
    """A turn's `step` is its place among the critical steps, from 0."""
    return {
        "title": title,
        "score": episode.score,
        "unscored_because": episode.unscored_because,
        "steps": episode.orchestrator.critical_steps,
        "lanes": [_lane(*lane) for lane in lanes_of(episode.orchestrator)],
    }


def _lane(agent: Transcript, steps: list[int], is_critical: bool) -> dict[str, Any]:
    return {
        "name": _cut(agent.name),
        "system_prompt": _cut(agent.system_prompt),
        "prompt": _cut(agent.prompt),
        "critical": is_critical,
        "stop": agent.stop_reason or "running",
        "error": agent.error,
        "turns": list(map(_turn, agent.turns, steps)),
    }


def _turn(turn: Turn, step: int) -> dict[str, Any]:
    tool_seconds = max((call.seconds for call in turn.parts), default=0.0)
    return {
        "step": step,
        "from": round(turn.started, 3),
        "to": round(turn.ended + tool_seconds, 3),
        "reasoning": _cut(turn.reasoning),
        "text": _cut(turn.text),
        "calls": list(map(_call, turn.calls)),
    }


def _call(call: Call) -> dict[str, Any]:
    return {
        "name": call.name,
        "arguments": _cut(json.dumps(call.arguments, ensure_ascii=False)),
        "result": _cut(call.result or ""),
        "failed": call.failed,
    }


def _cut(text: str) -> str:
    more = len(text) - MOST_CHARACTERS
    return (
        f"{text[:MOST_CHARACTERS]}… [{more:,} more characters in the trace]" if more > 0 else text
    )
