"""The Ray actor in whose process a remote object lives."""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from parl.remote import client, containment, wire
from parl.remote.exceptions import RemoteError
from parl.remote.instances import bare_instance

Reply = wire.Packed | wire.Failure
_WATCH_SECONDS = 0.2


def settle_in(import_paths: list[str]) -> None:
    """In a new worker, before any of the user's code runs."""
    containment.restore_home()
    client.adopt_worker_connection()
    # Last, and of use only where this machine shares those folders with the program.
    sys.path += [path for path in import_paths if path not in sys.path]


class Host:
    """Failures are returned, not raised, so that none ends the object or loses its traceback."""

    def __init__(self, name: str, import_paths: list[str], max_memory: float | None) -> None:
        settle_in(import_paths)
        self._name = name
        self._max_memory = max_memory
        self._object: Any = None
        self._unbuilt: wire.Failure | None = None

    def build(self, packed: wire.Packed) -> Reply:
        def construct(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            if self._max_memory:  # from here, so that the libraries' memory does not count
                _watch_memory(self._name, self._max_memory)
            self._object = bare_instance(cls, args, kwargs)
            self._object.__init__(*args, **kwargs)

        reply = self._answer("__init__", construct, packed)
        self._unbuilt = reply if isinstance(reply, wire.Failure) else None
        return reply

    def call(self, name: str, packed: wire.Packed) -> Reply:
        return self._answer(
            name, lambda args, kwargs: getattr(self._object, name)(*args, **kwargs), packed
        )

    def read(self, name: str) -> Reply:
        return self._answer(name, lambda: getattr(self._object, name))

    def write(self, name: str, packed: wire.Packed) -> Reply:
        return self._answer(name, lambda value: setattr(self._object, name, value), packed)

    def _answer(
        self, name: str, action: Callable[..., Any], packed: wire.Packed | None = None
    ) -> Reply:
        if self._unbuilt:
            return self._unbuilt
        doing = f"{self._name}.{name}"
        try:
            arguments = wire.unpack(packed, f"what was sent to {doing}") if packed else ()
            try:
                result = action(*arguments)
            except BaseException as error:  # even sys.exit leaves the object alive
                return wire.Failure.of(error, doing)
            return wire.pack(result, f"the result of {doing}")
        except RemoteError as error:
            return wire.Failure(type(error), str(error))


def _watch_memory(name: str, megabytes: float) -> None:
    import psutil

    process = psutil.Process()
    limit = process.memory_info().rss + megabytes * 2**20

    def watch() -> None:
        while process.memory_info().rss <= limit:
            time.sleep(_WATCH_SECONDS)
        print(f"{name} went over max_memory={megabytes} MB", file=sys.stderr, flush=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
