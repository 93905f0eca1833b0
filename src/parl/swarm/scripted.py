"""Scripted agents, for demonstrations, baselines and tests."""

from collections.abc import Callable, Generator, Sequence

from parl.episode import Transcript, Turn
from parl.swarm.call_format import read_calls
from parl.swarm.engine import Sampling
from parl.swarm.thinking import split_thinking
from parl.swarm.tools import Tool

# Given the prompt, a script yields each turn's text and is sent that turn's results.
Turns = Generator[str, list[str], None]
Script = Callable[[str], Turns]


class ScriptedEngine:
    """Follows a script. It is replayed for every turn, so one engine serves many agents at once."""

    def __init__(self, script: Script) -> None:
        self._script = script

    async def next_turn(
        self, transcript: Transcript, tools: Sequence[Tool], sampling: Sampling
    ) -> Turn:
        turns = self._script(transcript.prompt)
        try:
            text = next(turns)
            for turn in transcript.turns:
                text = turns.send([call.result or "" for call in turn.calls])
        except StopIteration:
            raise ValueError("the script ended without yielding an answer") from None
        if not isinstance(text, str):
            raise TypeError(f"a script must yield text, not {text!r}")
        reasoning, text = split_thinking(text)
        return Turn(text, read_calls(text), reasoning=reasoning)
