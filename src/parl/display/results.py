"""An evaluation in one short table, or in full with an episode."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from parl.display.tables import plain_console, plain_table
from parl.display.text import printable
from parl.display.timeline import timeline
from parl.evaluation.held_out import Evaluation
from parl.evaluation.verdict import MULTI_CALL, SINGLE_SEARCH

_NAMES = {MULTI_CALL: "multi-call", SINGLE_SEARCH: "one search"}
_LEGEND = {
    "trained": "the orchestrator after RL",
    "start": "the same before RL, under the same budget",
    "single": "one agent at its strongest: any number of calls a turn, a managed context",
    "serial": "the start model alone, without those; steps and path on solved tasks",
    MULTI_CALL: "a scripted single agent that may make many calls a turn",
    SINGLE_SEARCH: "the start model, given the hits of one search for the question",
    "plain": "the table's workers without an orchestrator, given each task's rows and headings",
}
# By heading, the measure and its digits.
_TIME = {"modelled seconds": ("modelled_seconds", 1), "clock": ("seconds", 1)}
_WORK = {
    "critical\nsteps": ("critical_steps", 1),
    "sub-\nagents": ("subagents", 1),
    "tokens\non path": ("critical_tokens", 0),
    "tokens\nwritten": ("total_tokens", 0),
    "input\ntokens": ("input_tokens", 0),
    "cost": ("cost", 4),
    "sup-\nported": ("supported", 2),
}


def show_scores(summary: dict[str, Any]) -> None:
    console, policies = plain_console(), summary["policies"]
    kinds = list(dict.fromkeys(kind for own in policies.values() for kind in own))
    by_kind = {kind: [kind] for kind in kinds} | ({"(mean)": kinds} if kinds[1:] else {})

    def cell(own: dict[str, Any], kinds: list[str]) -> str:
        if not own.keys() >= set(kinds):
            return "–"
        score, seconds = (
            fmean(own[kind][name] for kind in kinds) for name in ("score", "modelled_seconds")
        )
        return f"{score:.2f} {seconds:4.1f}s"

    rows = [[name, *(cell(own, of) for own in policies.values())] for name, of in by_kind.items()]
    console.print("\nScore and modelled seconds on held-out tasks")
    console.print(plain_table(["tasks", *(_NAMES.get(name, name) for name in policies)], rows))
    console.print("\n" + printable(summary["verdict"]), style="bold")


def show_evaluation(evaluation: Evaluation, summary: dict[str, Any]) -> None:
    console = plain_console()
    policies = summary["policies"]
    if "trained" in policies:
        _show_episode(console, evaluation, next(iter(policies["trained"])))
    console.print(f"\nHeld-out tasks, {len(evaluation.tasks)} in all: means for a task")
    console.print(_table(policies, _WORK, _number))
    console.print("\nScore and time, with 95% intervals")
    console.print(_table(policies, {"score": ("score", 2)} | _TIME, _with_interval))
    for policy in policies:
        console.print(f"{_NAMES.get(policy, policy):<11}{_LEGEND[policy]}", style="dim")
    console.print("modelled   on a server with room for every agent; see latency.*", style="dim")
    shared = "with all tasks at once; see eval.one_at_a_time"
    how = "one question at a time" if summary["one_at_a_time"] else shared
    console.print(f"clock      seconds measured here, {how}", style="dim")
    if cost := summary["usage"]["cost"]:
        console.print(f"This evaluation cost {cost:,.2f}.")
    console.print("\n" + printable(summary["verdict"]), style="bold")


def _show_episode(console: Console, evaluation: Evaluation, kind: str) -> None:
    episode = next(episode for episode in evaluation.episodes["trained"] if episode.kind == kind)
    console.print(f"\nA task of the kind {printable(kind)}, after training", style="bold")
    console.print(printable(episode.orchestrator.prompt) + "\n")
    console.print(timeline(episode.orchestrator))
    console.print("* on the critical path\n", style="dim")
    for line in (episode.orchestrator.answer or "(no answer)").splitlines():
        console.print(printable(line))
    score = "–" if episode.score is None else f"{episode.score:.2f}"
    console.print(f"\nscore {score}, {episode.orchestrator.stop_reason}")


def _table(
    policies: dict[str, Any],
    columns: Mapping[str, tuple[str, int]],
    cell: Callable[[dict[str, Any], str, int], str],
) -> Table:
    table = Table(box=box.HORIZONTALS, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
    table.add_column("tasks")
    table.add_column("policy")
    for heading in columns:
        table.add_column(heading, justify="right")
    for kind in dict.fromkeys(kind for kinds in policies.values() for kind in kinds):
        rows = [(policy, kinds[kind]) for policy, kinds in policies.items() if kind in kinds]
        for index, (policy, row) in enumerate(rows):
            table.add_row(
                "" if index else printable(kind),
                _NAMES.get(policy, policy),
                *(cell(row, *column) for column in columns.values()),
                style="bold" if policy == "trained" else None,
            )
        table.add_section()
    return table


def _with_interval(row: dict[str, Any], name: str, digits: int) -> str:
    if row[name] is None:
        return "–"
    low, high = row["ci95"][name]
    to = " to " if low < 0 else "–"
    return f"{row[name]:.{digits}f} ({low:.{digits}f}{to}{high:.{digits}f})"


def _number(row: dict[str, Any], name: str, digits: int) -> str:
    return "–" if row[name] is None else f"{row[name]:,.{digits if row[name] else 0}f}"
