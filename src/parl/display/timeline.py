"""One episode as a timeline: a lane for each agent, a column for each critical step."""

from rich.table import Table
from rich.text import Text

from parl.display.text import printable
from parl.episode import Transcript
from parl.report.lanes import lanes_of
from parl.report.timelines import label_of

_MAX_LABEL = 9
_MAX_PROMPT = 22


def timeline(orchestrator: Transcript) -> Table:
    """Steps on the critical path are starred."""
    lanes = lanes_of(orchestrator)
    # A task that nobody waited for may have got further than the orchestrator.
    steps = max([orchestrator.critical_steps, *(step + 1 for lane in lanes for step in lane.steps)])
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("critical step", no_wrap=True)
    for number in range(1, steps + 1):
        table.add_column(str(number), overflow="crop")
    for lane in lanes:
        agent, is_top = lane.agent, lane.parent is None
        cells = [Text("·", style="dim") if is_top else Text()] * steps
        for step, turn in zip(lane.steps, agent.turns, strict=True):
            cells[step] = _cell(label_of(turn, is_top), lane.is_critical)
        table.add_row(Text("orchestrator") if is_top else _lane_name(agent), *cells)
    return table


def _cell(label: str, critical: bool) -> Text:
    label = printable(label)[:_MAX_LABEL]
    return Text(f"{label}*", style="bold yellow") if critical else Text(label, style="cyan")


def _lane_name(agent: Transcript) -> Text:
    """Assignments tend to share their start, so the end is what tells them apart."""
    prompt = printable(agent.prompt)
    if len(prompt) > _MAX_PROMPT:
        prompt = "…" + prompt[-_MAX_PROMPT:]
    return Text(f"  {printable(agent.name)[:_MAX_LABEL]} {prompt}")
