"""Agents at work, on standard error: a live table on a terminal, a line a turn anywhere else."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from parl.display.tables import plain_console
from parl.display.text import printable
from parl.episode import Transcript, Turn
from parl.swarm.settings import FILL_TABLE

_REFRESH_SECONDS = 0.2
_PROGRESS_SECONDS = 10
_MAX_ROWS = 20
_MAX_LINE = 160


@contextmanager
def following() -> Iterator[Callable[[Transcript], None]]:
    """Yields the function that is to be given the orchestrator's transcript."""
    console = plain_console(stderr=True)
    followed: list[Transcript] = []
    said: set[int] = set()
    finished = threading.Event()
    live = Live(console=console, auto_refresh=False, redirect_stdout=False)

    told = time.monotonic()

    def show() -> None:
        nonlocal told
        parts = (part for top in followed for part in top.parts)
        cells = [part.subagent for part in parts if part.subagent and part.name == FILL_TABLE]
        done, readers = sum(bool(cell.stop_reason) for cell in cells), set(map(id, cells))
        agents = [agent for top in followed for agent in top.walk() if id(agent) not in readers]
        if console.is_terminal:
            bar = Table.grid(padding=(0, 1))
            bar.add_row("reading", ProgressBar(len(cells), done, 32), f"{done}/{len(cells)} cells")
            live.update(Group(_table(agents), *([bar] if cells else [])), refresh=True)
            show_errors(agents)
            return
        turns = [(turn, agent) for agent in agents for turn in agent.turns if id(turn) not in said]
        for turn, agent in sorted(turns, key=lambda pair: pair[0].ended):
            said.add(id(turn))
            line = f"{turn.ended:6.1f}s {printable(agent.name)}: {_doing(turn)}"
            console.print(line[:_MAX_LINE], soft_wrap=True)
        show_errors(agents)
        if done < len(cells) and time.monotonic() > told + _PROGRESS_SECONDS:
            told = time.monotonic()
            console.print(f"reading {done}/{len(cells)} cells")

    def show_errors(agents: list[Transcript]) -> None:
        """A line for each call, however wide. Whoever asked is told of one that is the answer."""
        calls = [(agent.name[:16], call) for agent in agents for call in agent.calls]
        for name, call in calls:
            failed = next((own for own in (call, *call.each) if own.failed), None)
            if failed and call.answer is None and id(call) not in said:
                said.add(id(call))
                about = " ".join(filter(None, [call.name, failed.item]))[:_MAX_LINE]
                line = f"{name}: {about or 'call'}: {failed.result}"
                console.print(printable(line[: 2 * _MAX_LINE]), soft_wrap=True)

    def keep_showing() -> None:
        while not finished.wait(_REFRESH_SECONDS):
            show()

    thread = threading.Thread(target=keep_showing, daemon=True)
    with live:
        thread.start()
        try:
            yield followed.append
        finally:
            finished.set()
            thread.join()
            show()


def _table(agents: list[Transcript]) -> Table:
    """The orchestrator, then the sub-agents; those that still run come first if not all fit."""
    table = Table(box=None, pad_edge=False, expand=True)
    for heading, ratio in (("agent", None), ("task", 2), ("steps", None), ("latest", 3)):
        table.add_column(heading, no_wrap=True, ratio=ratio)
    if len(agents) > _MAX_ROWS:
        table.caption = f"and {len(agents) - _MAX_ROWS} more"
        agents = agents[:1] + sorted(agents[1:], key=lambda agent: bool(agent.stop_reason))
    for agent in agents[:_MAX_ROWS]:
        latest = _doing(agent.turns[-1]) if agent.turns else "…"
        if agent.stop_reason and agent.answer is None:
            latest = f"stopped: {agent.stop_reason}"
        cells = (agent.name[:16], agent.prompt[:_MAX_LINE], str(len(agent.turns)), latest)
        table.add_row(
            *(Text(printable(c)) for c in cells), style="dim" if agent.stop_reason else ""
        )
    return table


def _doing(turn: Turn) -> str:
    calls = [f"{c.name}({', '.join(map(str, c.arguments.values()))})" for c in turn.calls]
    return printable((" ".join(calls) or turn.text)[:_MAX_LINE])
