"""An evaluation as a table, a verdict and one episode."""

from typing import Any

from rich import box
from rich.table import Table

from parl.display.tables import plain_console
from parl.display.text import printable
from parl.display.timeline import timeline
from parl.train.evaluation import MULTI_CALL, SINGLE_SEARCH, Evaluation

_NAMES = {MULTI_CALL: "multi-call", SINGLE_SEARCH: "one search"}
_LEGEND = {
    "trained": "the orchestrator after RL",
    "start": "the same before RL, under the same budget",
    "serial": "the start model alone, with all the swarm's steps; costs on solved tasks",
    MULTI_CALL: "a scripted single agent that may make many calls a turn",
    SINGLE_SEARCH: "the start model, given the hits of one search for the question",
}


def show_evaluation(evaluation: Evaluation, summary: dict[str, Any]) -> None:
    console = plain_console()
    policies = summary["policies"]
    console.print(f"\nHeld-out tasks, {len(evaluation.tasks)} in all, with 95% intervals")
    console.print(_table(policies))
    for policy in policies:
        console.print(f"{_NAMES.get(policy, policy):<11}{_LEGEND[policy]}", style="dim")
    console.print("path       tokens sampled on the critical path", style="dim")
    console.print("context    tokens that the top agent holds at the end", style="dim")
    if cost := summary["usage"]["cost"]:
        console.print(f"This evaluation cost {cost:,.2f}.")
    if "trained" not in policies:
        return
    kind = next(iter(policies["trained"]))
    console.print("\n" + "\n".join(map(printable, _verdict(policies, kind))))
    episode = next(episode for episode in evaluation.episodes["trained"] if episode.kind == kind)
    console.print(f"\nThe first {printable(kind)} task, by the trained orchestrator", style="bold")
    console.print(printable(episode.orchestrator.prompt) + "\n")
    console.print(timeline(episode.orchestrator))
    console.print("* on the critical path\n", style="dim")
    for line in (episode.orchestrator.answer or "(no answer)").splitlines():
        console.print(printable(line))
    console.print(f"\nscore {_number(episode.score, 2)}, {episode.orchestrator.stop_reason}\n")


def _table(policies: dict[str, Any]) -> Table:
    table = Table(box=box.HORIZONTALS, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
    table.add_column("tasks")
    table.add_column("policy")
    for heading in ("score", "critical steps", "sub-\nagents", "path", "context"):
        table.add_column(heading, justify="right")
    for kind in dict.fromkeys(kind for kinds in policies.values() for kind in kinds):
        rows = [(policy, kinds[kind]) for policy, kinds in policies.items() if kind in kinds]
        for index, (policy, row) in enumerate(rows):
            table.add_row(
                "" if index else printable(kind),
                _NAMES.get(policy, policy),
                _with_interval(row, "score", 2),
                _with_interval(row, "critical_steps", 1),
                _number(row["subagents"], 1),
                _number(row["critical_tokens"], 0),
                _number(row["context_tokens"], 0),
                style="bold" if policy == "trained" else None,
            )
        table.add_section()
    return table


def _verdict(policies: dict[str, Any], kind: str) -> list[str]:
    trained = policies["trained"][kind]
    sentences = [f"Against the trained orchestrator's costs on {kind} tasks:"]
    for policy in ("serial", MULTI_CALL):
        other = policies.get(policy, {}).get(kind)
        if (
            other
            and other["critical_steps"]
            and trained["critical_tokens"]
            and trained["context_tokens"]
        ):
            steps, tokens, context = (
                other[cost] / trained[cost]
                for cost in ("critical_steps", "critical_tokens", "context_tokens")
            )
            sentences.append(
                f"{_NAMES.get(policy, policy):<11}{steps:.1f}× the critical steps, "
                f"{tokens:.2f}× the path tokens, {context:.2f}× the context"
            )
    return sentences


def _with_interval(row: dict[str, Any], name: str, digits: int) -> str:
    if row[name] is None:
        return "–"
    low, high = row["ci95"][name]
    return f"{row[name]:.{digits}f} ({low:.{digits}f}–{high:.{digits}f})"


def _number(value: float | None, digits: int) -> str:
    return "–" if value is None else f"{value:.{digits}f}"
