"""What may be logged of an error. Its message can quote a question, a document or an argument."""

import traceback
from pathlib import Path

from parl.swarm.secrets import without_secrets


class Cause(str):
    """An error's message, with the part of it that holds nobody's text, for a log."""

    loggable: str

    def __new__(cls, message: str, loggable: str | None = None) -> "Cause":
        """Without `loggable`, all of the message is."""
        message = without_secrets(message)
        cause = super().__new__(cls, message)
        cause.loggable = message if loggable is None else loggable
        return cause

    @classmethod
    def quoting(cls, own: str, quoted: str) -> "Cause":
        return cls(f"{own}: {quoted}", own)

    @classmethod
    def of(cls, error: BaseException) -> "Cause":
        """Unless its message is a `Cause`, a log gets only its type and where it was raised."""
        if error.args and isinstance(error.args[0], Cause):
            return error.args[0]
        places = [
            f" from {frame.name} ({Path(frame.filename).name}:{frame.lineno})"
            for frame in traceback.extract_tb(error.__traceback__, limit=-1)
        ]
        return cls(str(error), "".join([type(error).__name__, *places]))

    def within(self, template: str) -> "Cause":
        """Our own words around it, which stands for the last `{}`."""
        before, _, after = template.rpartition("{}")
        return Cause(f"{before}{self}{after}", f"{before}{self.loggable}{after}")


def loggable(message: str | None) -> str:
    return message.loggable if isinstance(message, Cause) else "the cause is in the trace"
