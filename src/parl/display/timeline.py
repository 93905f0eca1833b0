"""One episode as a timeline: a lane for each agent, a column for each critical step."""

from rich.table import Table
from rich.text import Text

from parl.display.text import printable
from parl.episode import Transcript, Turn
from parl.report.lanes import lanes_of

_LABELS = dict.fromkeys(("assign_task", "assign_each", "create_subagent"), "assign")
_LABELS |= {"start_task": "start", "wait_for": "wait"}
_MAX_LABEL = 8
_MAX_PROMPT = 22


def timeline(orchestrator: Transcript) -> Table:
    """Steps on the critical path are starred."""
    lanes = list(lanes_of(orchestrator))
    # A task that nobody waited for may have got further than the orchestrator.
    steps = max([orchestrator.critical_steps, *(step + 1 for it in lanes for step in it.steps)])
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("critical step", no_wrap=True)
    for number in range(1, steps + 1):
        table.add_column(str(number), overflow="crop")
    for agent, own_steps, is_critical in lanes:
        is_top = agent is orchestrator
        cells = [Text("·", style="dim") if is_top else Text()] * steps
        for step, turn in zip(own_steps, agent.turns, strict=True):
            cells[step] = _cell(turn, "answer" if is_top else "reply", is_critical)
        table.add_row(Text("orchestrator") if is_top else _lane_name(agent), *cells)
    return table


def _cell(turn: Turn, without_calls: str, critical: bool) -> Text:
    name = turn.calls[0].name if turn.calls else without_calls
    label = (printable(_LABELS.get(name, name)) or "invalid")[:_MAX_LABEL]
    return Text(f"{label}*", style="bold yellow") if critical else Text(label, style="cyan")


def _lane_name(agent: Transcript) -> Text:
    """Assignments tend to share their start, so the end is what tells them apart."""
    prompt = printable(agent.prompt)
    if len(prompt) > _MAX_PROMPT:
        prompt = "…" + prompt[-_MAX_PROMPT:]
    return Text(f"  {printable(agent.name)[:_MAX_LABEL]} {prompt}")
