"""What a trial's episodes say of training: whether it can pay, its budget, and its bill."""

import math
import re
from collections import Counter
from dataclasses import replace
from statistics import fmean, median, stdev
from typing import Any

import numpy as np

from parl.config.settings import Settings
from parl.episode import Episode, Transcript
from parl.rollout.metrics import USAGE
from parl.swarm.latency import Latency

# For each task, its episodes that have a score.
Groups = list[list[Episode]]

# Assigning, the sub-agents' replies, and the answer.
_STEPS_OF_DELEGATING = 3
_WORTHWHILE_SHARE = 0.1
# About what an orchestrator writes to fan out and to answer by reference, and for each item.
_FAN_OUT_TOKENS, _ITEM_TOKENS = 60, 4
_WORTHWHILE_SPEED_UP = 1.5
_WORD = re.compile(r"\w+")


def advise(swarm: Groups, single: Groups, latency: Latency) -> dict[str, Any]:
    pairs = [(own, alone) for own, alone in zip(swarm, single, strict=True) if own and alone]
    steps = [_steps_alone_and_at_best(*pair) for pair in pairs if _best(pair[0] + pair[1])]
    if not steps:
        verdict = (
            "No episode earned any score, so training would have nothing to learn from. Check the "
            "score and the tools, or start from a stronger model or from demonstrations."
        )
        return {"swarm_can_gain": None, "suggested_critical_steps": None, "verdict": verdict}
    gains = [(alone, best) for alone, best in steps if alone and best < alone]
    wins = sum(alone is None for alone, _ in steps)
    lead = [_mean_score(own) - _mean_score(alone) for own, alone in pairs]
    is_better = len(lead) > 1 and fmean(lead) > 2 * stdev(lead) / math.sqrt(len(lead))
    is_better &= any(episode.orchestrator.subagents for group in swarm for episode in group)
    is_better |= wins >= _WORTHWHILE_SHARE * len(steps) and fmean(lead) > 0
    lone = [e.orchestrator for _, alone in pairs for e in _best(alone)[:1]]
    times = [(agent.modelled_seconds, _seconds_if_split(agent, latency)) for agent in lone]
    savings = [(alone, split) for alone, split in times if alone >= _WORTHWHILE_SPEED_UP * split]
    if is_quicker := len(savings) >= _WORTHWHILE_SHARE * len(steps):
        alone, best = (median(column) for column in zip(*savings, strict=True))
        verdict = (
            f"A swarm can save time on {len(savings)} of {len(steps)} tasks: there one agent takes "
            f"{alone:.1f} modelled seconds, and a fan-out would take about {best:.1f}."
        )
    elif is_quicker := len(gains) >= _WORTHWHILE_SHARE * len(steps):
        alone, best = (median(column) for column in zip(*gains, strict=True))
        verdict = (
            f"A swarm can save steps on {len(gains)} of {len(steps)} tasks: there one agent takes "
            f"{alone:g}, and delegating would take {best:g}."
        )
    elif is_better:
        verdict = f"A swarm saves no steps here, but it scores {fmean(lead):.2f} more."
    else:
        verdict = (
            "These tasks have nothing to gain from a swarm. One agent answers in "
            f"{median(alone or best for alone, best in steps):g} steps, and its calls are "
            "too few, take little writing, or need each other's results."
        )
    needed = np.percentile([best for _, best in steps], 90, method="higher")
    if savings:  # delegating takes more steps than one agent's many calls in a turn
        needed = max(needed, max(map(longest_chain, lone)) + _STEPS_OF_DELEGATING)
    return {
        "swarm_can_gain": is_quicker or is_better,
        "suggested_critical_steps": int(needed) + 1,  # room for one mistake
        "verdict": verdict,
    }


def _seconds_if_split(agent: Transcript, latency: Latency) -> float:
    """One agent's work, with its independent calls and their share of the writing side by side."""
    depth = max(longest_chain(agent), 1)
    width = max(sum(not call.failed for call in agent.parts) / depth, 1)
    written = _FAN_OUT_TOKENS + _ITEM_TOKENS * width + agent.total_tokens / width
    turns = depth + _STEPS_OF_DELEGATING
    return (
        turns * latency.turn_seconds + depth * latency.tool_seconds + written / latency.output_rate
    )


def longest_chain(agent: Transcript) -> int:
    """The most calls that had to follow each other. A call is taken to need the first result
    that holds a word of its arguments, unless the question has that word too."""
    depths, longest = dict.fromkeys(_words(agent.prompt), 0), 0
    for turn in agent.turns:
        calls = [call for call in turn.parts if not call.failed]
        asked = [_words(" ".join(map(str, call.arguments.values()))) for call in calls]
        own = [1 + max((depths.get(word, 0) for word in words), default=0) for words in asked]
        for call, words, depth in zip(calls, asked, own, strict=True):
            longest = max(longest, depth)
            # A word that the agent used before any result had it is its own.
            for word in words | _words(call.result or ""):
                depths.setdefault(word, 0 if word in words else depth)
    return longest


def project(settings: Settings, swarm: Groups, single: Groups, kinds: int) -> dict[str, Any]:
    """Totals for a whole run, without a cache. Each is from the busier of the two policies,
    because an untrained swarm may run out of steps before its work is done."""
    train = settings.train
    validations = math.ceil(train.updates / train.validate_every) + 1
    count = train.updates * train.tasks * train.group_size
    count += validations * train.validation_tasks * kinds
    count *= 2 if train.policy == "both" else 1
    totals: Counter[str] = Counter()
    for groups in (swarm, single):
        episodes = [episode for group in groups for episode in group]
        own: Counter[str] = Counter()
        for episode in episodes:
            own.update(_use_in_training(settings, episode))
        totals |= Counter({name: total / len(episodes) for name, total in own.items()})
    tools = {n.removeprefix("tool "): v * count for n, v in totals.items() if n.startswith("tool ")}
    judged = [e.verdict.cost for group in swarm + single for e in group if e.verdict]
    cost = sum(settings.tool[n].price * calls for n, calls in tools.items() if n in settings.tool)
    return {
        "episodes": count,
        "tool_calls": {name: round(calls) for name, calls in tools.items()},
        "judge_calls": count * bool(settings.judge.endpoint),
        **{
            name: round(totals[name] * count)
            for name in ("model_calls", "input_tokens", "output_tokens")
        },
        "cost": cost + count * (totals["subagent_cost"] + fmean(judged or [0])),
    }


def _use_in_training(settings: Settings, episode: Episode) -> dict[str, float]:
    """The orchestrator will be the user's own model, whose tokens have no price.

    Work that led to an answer will be shared out. Work that led nowhere ends with the budget.
    """
    top = episode.orchestrator
    if top.answer is None and settings.train.policy == "swarm":
        within = replace(top, turns=top.turns[: settings.budget.critical_steps])
        episode = replace(episode, orchestrator=within)
    use: dict[str, float] = {name: measure(episode) for name, measure in USAGE.items()}
    turns = [turn for agent in episode.orchestrator.descendants for turn in agent.turns]
    use["subagent_cost"] = sum(turn.cost for turn in turns) if settings.subagent.endpoint else 0
    return use | Counter(f"tool {c.name}" for c in episode.calls if c.seconds or c.cached)


def _steps_alone_and_at_best(
    swarm: list[Episode], single: list[Episode]
) -> tuple[float | None, float]:
    """Of a task's best episodes. The first is None if all of those delegated. The second is
    measured, or estimated if that is lower."""
    best = [episode.orchestrator for episode in _best(swarm + single)]
    delegated = [agent.critical_steps for agent in best if agent.subagents]
    if not (lone := [agent for agent in best if not agent.subagents]):
        return None, median(delegated)
    alone = median(agent.critical_steps for agent in lone)
    return alone, min(alone, median(map(longest_chain, lone)) + _STEPS_OF_DELEGATING, *delegated)


def _best(episodes: list[Episode]) -> list[Episode]:
    """None are, if all score 0."""
    scores = [episode.score or 0.0 for episode in episodes]
    return [episode for episode in episodes if any(scores) and episode.score == max(scores)]


def _mean_score(episodes: list[Episode]) -> float:
    return fmean(episode.score or 0.0 for episode in episodes)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
