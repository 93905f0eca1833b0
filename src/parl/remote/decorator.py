"""`remote_class`: a class whose instances are made in workers."""

import sys
from functools import partial
from typing import Any

from parl.errors import UsageError
from parl.remote import proxy
from parl.remote.instances import OWN_NEW, without_proxy


def remote_class(
    cls: type | None = None,
    /,
    *,
    max_memory: float | None = None,
    wait: bool = True,
    n_gpu: float = 0,
) -> Any:
    """Decorate a class so that its objects live in worker processes. Calling it gives a proxy.

    Call `parl.connect` before making an object. Each takes one CPU slot.

    Args:
        cls: The class. Leave it out to give options, as in `@remote_class(wait=False)`.
        max_memory: An object is ended if its process grows by so many MB.
        wait: With False, the proxy's calls give futures, whose `get()` waits for the result.
        n_gpu: The GPUs that each object takes.

    Example::

        import parl

        @parl.remote_class
        class Adder:
            def add(self, a, b):
                return a + b

        parl.connect(cpu_num=2)
        print(Adder().add(1, 2))
    """
    if max_memory is not None and not (isinstance(max_memory, int | float) and max_memory > 0):
        raise UsageError(f"max_memory must be a positive number of MB, not {max_memory!r}")
    if not (isinstance(n_gpu, int | float) and n_gpu >= 0):
        raise UsageError(f"n_gpu must be a number that is not negative, not {n_gpu!r}")
    if cls is None:
        return partial(remote_class, max_memory=max_memory, wait=wait, n_gpu=n_gpu)
    if not isinstance(cls, type):
        raise UsageError(f"remote_class takes a class, and options by name, not {cls!r}")
    # Under the decorator the class itself changes, so that `super(Actor, self)` still means it.
    # One that the program already has under its name stays local, and gets a remote subclass.
    if _is_named_already(cls):
        cls = type(cls.__name__, (cls,), {"__module__": cls.__module__, "__doc__": cls.__doc__})

    def new(called: type, /, *args: Any, **kwargs: Any) -> proxy.Proxy:
        return proxy.create(called, args, kwargs, max_memory, wait, n_gpu)

    changes: dict[str, Any] = {"__new__": staticmethod(new)}
    if not hasattr(cls, OWN_NEW):  # else a remote base class has these
        reduce = cls.__reduce_ex__
        changes[OWN_NEW] = staticmethod(cls.__new__)
        changes["__reduce_ex__"] = lambda self, protocol: without_proxy(reduce(self, protocol))  # type: ignore[call-arg]
    for name, value in changes.items():
        setattr(cls, name, value)
    return cls


def _is_named_already(cls: type) -> bool:
    return getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls
