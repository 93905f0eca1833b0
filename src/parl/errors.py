"""The errors that any part may raise."""

from importlib import import_module
from typing import Any


class ParlError(Exception):
    """An error that the user can put right. The command shows its message, and no traceback.

    Example:
        >>> import parl
        >>> try:
        ...     parl.Tool(len)
        ... except parl.ParlError as error:
        ...     print(error)
        len cannot be a tool: its parameter 'obj' cannot be given by name
    """


class UsageError(ValueError, AssertionError):
    """A wrong argument. Programs written for PaddlePaddle PARL catch it as an AssertionError."""


class WrongWeights(UsageError, RuntimeError):
    """Weights that do not fit a model. torch raises a RuntimeError for those."""


class MissingExtra(ParlError, ImportError):
    pass


class Outage(Exception):
    """The error for a model, tool or judge that is down. Raise it from your own tool or score.

    The policy is not at fault, so the episode is not scored. Other exceptions from a tool go back
    to the model as the call's result.

    Example:
        >>> import parl
        >>> def stock(part: str) -> int:
        ...     raise parl.Outage("the warehouse does not answer")
        >>> stock("A123")
        Traceback (most recent call last):
        parl.errors.Outage: the warehouse does not answer
    """


class Halt(ParlError):
    """No episode may go on, as when the spending cap is reached."""


class OutOfMemory(Halt):
    """Not even one turn fits. Leaving its episode out would drop the long ones in silence."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise MissingExtra(
            f"this needs {error.name}; in parl's checkout, run: pip install '.[{extra}]'"
        ) from None
