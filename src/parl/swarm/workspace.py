"""Tools that act on the swarm itself, and the part of an agent's state that they work on."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from parl.episode import Call, Transcript
from parl.swarm.background import Background
from parl.swarm.notebook import Notebook
from parl.swarm.references import References
from parl.swarm.roster import Roster
from parl.swarm.tools import Tool


@dataclass
class TurnWork:
    """What a turn's calls have asked for. It runs side by side with the turn's sub-agents."""

    tool_calls: list[Call] = field(default_factory=list)  # of ordinary tools
    wait: Callable[[], Awaitable[float]] | None = None  # it returns its modelled seconds
    afterwards: list[Callable[[], None]] = field(default_factory=list)


@dataclass
class Workspace:
    """One agent's."""

    transcript: Transcript
    tool_names: list[str]  # of its ordinary tools
    result_chars: int
    roster: Roster
    notebook: Notebook
    references: References
    background: Background
    work: TurnWork = field(default_factory=TurnWork)  # of its latest turn


class SwarmTool(Tool):
    """A function that also takes the keywords `call` and `workspace`, which no model is told of.

    It runs at once and takes no time. It sets the call's result, or gives the call a sub-agent,
    or adds to `workspace.work`. It raises a `ToolError` to refuse the call.
    """

    def __init__(
        self,
        function: Callable[..., None],
        *,
        goes_first: bool = False,  # so that a turn's calls may be written in any order
        starts_subagents: bool = False,  # calling it stops an agent once their budget is spent
        has_references: bool = False,  # with it, {{…}} in the agent's answer is filled in
    ) -> None:
        super().__init__(partial(function, call=None, workspace=None))
        self.goes_first, self.starts_subagents = goes_first, starts_subagents
        self.has_references = has_references

    def begin(self, call: Call, workspace: Workspace) -> None:
        self._function(**self.check(call.arguments), call=call, workspace=workspace)
