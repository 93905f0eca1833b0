"""From a program's exchanges to an episode's tree of turns.

The lead's exchanges, one after another, are the orchestrator's turns. Any other conversation is a
sub-agent of the turn whose call it serves, or else of the orchestrator's turn before it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from parl.episode import Call, StopReason, Transcript, Turn
from parl.program.exchanges import Exchange, Path


def lead_turns(exchanges: Sequence[Exchange], tool_seconds: float) -> list[Turn]:
    lane = [one for one in exchanges if one.is_on_top and one.turn]
    if not lane:
        return []
    previous = {one: one.parent for one in exchanges if _goes_on_beneath(one)}
    previous |= dict(zip(lane[1:], lane, strict=False))
    turns = {one: _turn(one, previous.get(one), tool_seconds) for one in exchanges if one.turn}
    replies = [one.answered for one in lane]
    started = defaultdict[tuple[Exchange, int | None], list[Exchange]](list)
    firsts = (one for one in exchanges if not (one.is_on_top or _goes_on_beneath(one)))
    # Sorted, since the machine decides in which order they arrive.
    for first in sorted(firsts, key=lambda one: one.key):
        before = lane[max(bisect_left(replies, first.asked) - 1, 0)]
        started[first.serves or _likely_call(first, before, turns[before])].append(first)
    for (exchange, number), own in started.items():
        _attach([_agent(first, turns) for first in own], turns[exchange], number)
    end = reduce(Path.joined, (one.ends for one in turns))
    marks = [Path(), *(one.begins for one in lane[1:]), end]
    for exchange, begins, ends in zip(lane, marks, marks[1:], strict=False):
        turn = turns[exchange]
        turn.critical_path = ends.steps - begins.steps, ends.tokens - begins.tokens
        turn.modelled_seconds = ends.seconds - begins.seconds
    return [turns[one] for one in lane]


def _goes_on_beneath(exchange: Exchange) -> bool:
    return bool(exchange.parent and not exchange.parent.is_on_top)


def _likely_call(first: Exchange, before: Exchange, turn: Turn) -> tuple[Exchange, int | None]:
    """The one whose result has the agent's reply, if its prompt names none."""
    reply = first.conversation[-1].reply
    fits = (n for n, call in enumerate(_run(turn)) if reply and reply in (call.result or ""))
    return before, next(fits, None)


def _attach(agents: list[Transcript], turn: Turn, number: int | None) -> None:
    call = None if number is None else _run(turn)[number]
    parts = [Call(call.name if call else a.name, result=a.answer or "", subagent=a) for a in agents]
    if not call:  # the program's code started them
        turn.calls += parts
    elif len(agents) == 1:
        call.subagent = agents[0]
    else:
        call.each, call.seconds = parts, 0.0


def _run(turn: Turn) -> list[Call]:
    """The calls that the client got."""
    return [call for call in turn.calls if call.id and not call.failed]


def _agent(first: Exchange, turns: dict[Exchange, Turn]) -> Transcript:
    opening, exchanges = first.chat.opening, first.conversation
    own, last = [turns[one] for one in exchanges if one.turn], exchanges[-1]
    agent = Transcript(first.role, opening.system_prompt, opening.prompt, own)
    if last.turn and last.output:
        agent.answer = last.output.text or last.turn.text
        agent.stop_reason = last.cut_off or StopReason.ANSWERED
    else:
        agent.stop_reason = last.refusal or StopReason.CANCELLED
    return agent


def _turn(exchange: Exchange, previous: Exchange | None, tool_seconds: float) -> Turn:
    """`previous` is the exchange whose turn comes before it in its transcript."""
    child = exchange.child
    turn = exchange.completed_by(child.chat.opening.earlier[-1] if child else None)
    turn.modelled_seconds += tool_seconds * bool(exchange.calls)
    if child and child.turn:
        for call in _run(turn):
            call.seconds = child.turn.started - turn.ended
    if exchange.appends and exchange.parent is previous:
        return turn
    whole = exchange.before.token_ids + turn.context_ids
    return replace(turn, opening=exchange.chat.opening, context_ids=whole)
