"""A line for each phase: a live bar on a terminal, plain lines anywhere else."""

from collections.abc import Mapping

from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from parl.display.tables import plain_console

_SWARM_FIGURES = "  steps {critical_steps:.1f}  sub-agents {subagents:.1f}"
_PLAIN_LINES = 50
_BARE_LINES = 8  # for a phase without figures


class Bars:
    def __init__(self) -> None:
        self._console = plain_console(stderr=True)
        self.bars = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=16),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[figures]}"),
            console=self._console,
            redirect_stdout=False,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._phases: dict[str, TaskID] = {}
        self._done: dict[str, int] = {}

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def observe(self, phase: str, done: int, total: int, metrics: Mapping[str, float]) -> None:
        figures = _figures(metrics)
        if phase not in self._phases:
            self._phases[phase] = self.bars.add_task(phase, total=total, completed=done, figures="")
            if self.bars.disable:
                self.say(f"{phase} {done}/{total}")
        self.bars.update(self._phases[phase], completed=done, figures=figures)
        every = max(total // (_PLAIN_LINES if figures else _BARE_LINES), 1)
        before, self._done[phase] = self._done.get(phase, done - 1), done
        if self.bars.disable and done and done // every > before // every:
            self.say(f"{phase} {done}/{total}  {figures}".rstrip())
        if "validation/score" in metrics:
            validation = {name.removeprefix("validation/"): v for name, v in metrics.items()}
            self.say(f"validation at update {done}:  {_figures(validation)}")


def _figures(metrics: Mapping[str, float]) -> str:
    if "score" in metrics:
        spent = f"  spent {metrics['spent']:,.2f}" if "spent" in metrics else ""
        has_steps = metrics["critical_steps"] > 1
        swarm = _SWARM_FIGURES.format_map(metrics) if has_steps else ""
        return f"score {metrics['score']:.2f}{swarm}{spent}"
    if "validation/macro_f1" in metrics:
        return (
            f"loss {metrics['loss']:.3f}  validation macro-F1 {metrics['validation/macro_f1']:.3f}"
        )
    if "eval_return" in metrics:
        return f"return {metrics['eval_return']:.1f}"
    return f"loss {metrics['loss']:.4f}" if "loss" in metrics else ""
