"""A trial as a table and advice."""

from collections.abc import Mapping
from typing import Any

from parl.display.tables import plain_console, plain_table
from parl.display.text import printable

_ROWS = {
    "score": ("score", ".2f"),
    "delegation_rate": ("episodes that delegate", ".0%"),
    "tied_groups": ("groups with equal scores", ".0%"),
    "critical_steps": ("critical steps", ".1f"),
    "modelled_seconds": ("modelled seconds", ".1f"),
    "latency_median": ("seconds, median", ".2f"),
    "latency_p95": ("seconds, 95th percentile", ".2f"),
    "input_tokens": ("tokens read", ",.0f"),
    "output_tokens": ("tokens written", ",.0f"),
    "tool_calls": ("tool calls", ".1f"),
    "cost": ("cost", ",.4f"),
}
_MOSTLY_TIED = 0.8


def show_trial(summary: Mapping[str, Any]) -> None:
    console, trial = plain_console(), summary["trial"]
    sides = trial["swarm"], trial["single_agent"]
    rows = [
        [title, *("–" if side[name] is None else format(side[name], form) for side in sides)]
        for name, (title, form) in _ROWS.items()
    ]
    console.print(f"\n{trial['tasks']} tasks, {trial['group_size']} episodes each, untrained")
    console.print(plain_table(["for an episode", "swarm", "single agent"], rows))
    console.print("\n" + trial["verdict"], style="bold")
    if trial["swarm_can_gain"]:
        console.print(f"Suggested: --set budget.critical_steps={trial['suggested_critical_steps']}")
        if not trial["swarm"]["delegation_rate"]:
            console.print("This model never delegated. RL cannot teach that without a warm start.")
        elif (trial["swarm"]["tied_groups"] or 0) > _MOSTLY_TIED:
            console.print("Most groups are tied, so mainly the rewards for time will teach.")
    training = trial["training"]
    counts = {f"calls of {name}": calls for name, calls in training["tool_calls"].items()}
    counts |= {"verdicts": training["judge_calls"], "model calls": training["model_calls"]}
    counts |= {"tokens": training["input_tokens"] + training["output_tokens"]}
    listed = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    console.print(
        printable(f"\nTraining would run {training['episodes']:,} episodes: about {listed}.")
    )
    if (spent := summary["usage"]["cost"]) or training["cost"]:
        console.print(f"Without a cache they would cost {training['cost']:,.2f}.")
        console.print(f"This trial cost {spent:,.2f}.")
    console.print(printable(f"To read the episodes: parl report {trial['traces']}"))
    console.print(printable(f"\nBefore any training: {summary['verdict']}"), style="bold")
