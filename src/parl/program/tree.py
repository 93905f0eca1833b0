"""From a program's exchanges to an episode's tree of turns.

The lead's conversations, one after another, are the orchestrator's. Any other is a sub-agent of the
lead's turn before it. Only the order of events and their texts count, never a time.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from parl.episode import Call, StopReason, Transcript, Turn
from parl.program.exchanges import Exchange


class Conversation:
    """One agent's exchanges."""

    def __init__(self, first: Exchange) -> None:
        self.exchanges, self.first = first.conversation, first
        self.began, self.ended = first.asked, self.exchanges[-1].answered
        self.reply = last.text.strip() if (last := self.exchanges[-1].output) else ""

    def quotes(self, other: "Conversation") -> bool:
        return bool(other.reply) and other.reply in _given(self.first)


def lead_turns(
    exchanges: Sequence[Exchange], lead: str, tool_seconds: float, is_over: bool
) -> list[Turn]:
    """The orchestrator's turns so far, with all else beneath them."""
    conversations = [Conversation(one) for one in exchanges if not one.parent]
    on_top = set(_one_after_another([own for own in conversations if own.first.role == lead]))
    lane = [one for own in conversations if own in on_top for one in own.exchanges if one.turn]
    others = [own for own in conversations if own not in on_top]
    # Where the lead only ever ran beside itself, the program's own code takes the one step.
    turns = [_turn(one, tool_seconds=0) for one in lane] or [Turn("")] * bool(others and is_over)
    replies, by_turn = [one.answered for one in lane], defaultdict(list)
    for own in others:
        by_turn[max(bisect_left(replies, own.began) - 1, 0)].append(own)
    for number, turn in enumerate(turns):
        _delegate(turn, by_turn[number], tool_seconds)
    return turns


def calls_for(exchange: Exchange, calls: Sequence[Call]) -> list[int]:
    """The numbers of the calls that have most of their arguments in its prompt, if any has."""
    given = _given(exchange)
    shares = [sum(len(text) for text in _texts(c.arguments) if text in given) for c in calls]
    best = max(shares, default=0)
    return [number for number, share in enumerate(shares) if share == best > 0]


def _one_after_another(conversations: list[Conversation]) -> Iterator[Conversation]:
    """Without those that began beside another, or between two turns of another."""
    free_from = -1.0
    for own, following in zip(conversations, [*conversations[1:], None], strict=False):
        is_beside = following and following.began < own.first.answered
        if own.began > free_from and not is_beside:
            yield own
        free_from = max(free_from, own.ended)


def _delegate(turn: Turn, conversations: list[Conversation], tool_seconds: float) -> None:
    agents = {own: _agent(own, tool_seconds) for own in conversations}
    calls = [call for call in turn.calls if not call.failed]
    by_call = defaultdict[int, list[Transcript]](list)
    for own in sorted(conversations, key=lambda own: own.first.key):
        quoting = [n for n, call in enumerate(calls) if own.reply in (call.result or "")]
        fitting = calls_for(own.first, calls) or quoting or range(len(calls))
        by_call[min(fitting, key=lambda n: len(by_call[n]), default=-1)].append(agents[own])
    # The program's code, and no call, started these.
    added = [Call(own.name, result=own.answer or "", subagent=own) for own in by_call[-1]]
    turn.calls += added
    for number, call in enumerate(calls):
        call.seconds *= not by_call[number]  # which count their own time
        if len(own_agents := by_call[number]) == 1:
            call.subagent = own_agents[0]
        else:
            call.each = [Call(call.name, result=a.answer or "", subagent=a) for a in own_agents]
    stages = [[agents[own] for own in stage] for stage in _stages(conversations)]

    def in_all(measure: str) -> Any:
        return sum(max(getattr(agent, measure) for agent in stage) for stage in stages)

    has_tools = any(not by_call[number] for number in range(len(calls)))
    turn.modelled_seconds += max(has_tools * tool_seconds, in_all("modelled_seconds"))
    if len(stages) > 1:
        last = next(call for call in reversed(turn.calls) if call.subagent or call.each)
        last.waited_steps, last.waited_tokens = in_all("critical_steps"), in_all("critical_tokens")
        last.parts[0].seconds = in_all("latency")


def _stages(conversations: list[Conversation]) -> list[list[Conversation]]:
    """Each follows the one that ended last before it began. Among several that ran together, the
    machine decides which that is, so one that it quotes goes first."""
    stage_of: dict[Conversation, int] = {}
    overlapped = False
    for own in conversations:
        ended = [other for other in stage_of if other.ended < own.began]
        overlapped = overlapped or len(ended) < len(stage_of)
        quoted = list(filter(own.quotes, ended)) if overlapped else []
        causes = quoted or sorted(ended, key=lambda other: other.ended)[-1:]
        stage_of[own] = 1 + max(map(stage_of.__getitem__, causes), default=-1)
    count = 1 + max(stage_of.values(), default=-1)
    return [[own for own, at in stage_of.items() if at == stage] for stage in range(count)]


def _agent(own: Conversation, tool_seconds: float) -> Transcript:
    opening, last = own.first.chat.opening, own.exchanges[-1]
    turns = [_turn(one, tool_seconds) for one in own.exchanges if one.turn]
    agent = Transcript(own.first.role, opening.system_prompt, opening.prompt, turns)
    if last.turn and last.output:
        agent.answer = last.output.text or last.turn.text
        agent.stop_reason = StopReason.ANSWERED if last.output.is_whole else last.turn.cut_off
    else:
        agent.stop_reason = last.refusal or StopReason.CANCELLED
    return agent


def _turn(exchange: Exchange, tool_seconds: float) -> Turn:
    child, before = exchange.child, exchange.before
    turn = exchange.completed_by(child.chat.opening.earlier[-1] if child else None)
    turn.modelled_seconds += tool_seconds * any(not call.failed for call in turn.calls)
    if child and child.turn:
        for call in (call for call in turn.calls if not call.failed):
            call.seconds = child.turn.started - turn.ended
    if exchange.appends:
        return turn
    whole = before.token_ids + turn.context_ids
    return replace(turn, opening=exchange.chat.opening, context_ids=whole)


def _given(exchange: Exchange) -> str:
    opening = exchange.chat.opening
    earlier = (text for turn in opening.earlier for text in (turn.text, turn.follow_up))
    return "\n".join([opening.system_prompt, opening.prompt, *earlier])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value).strip()
