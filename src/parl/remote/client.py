"""This process's connection to a cluster."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl.errors import ParlError, UsageError
from parl.remote import containment, shipping
from parl.remote.address import Address


@dataclass(frozen=True, eq=False)
class Connection:
    ray: Any
    address: Address | None  # None for a cluster that lives and dies with this process

    @property
    def is_open(self) -> bool:
        return self is _connection and bool(self.ray.is_initialized())


_connection: Connection | None = None


def connect(
    master_address: str | None = None,
    distributed_files: Iterable[str | os.PathLike[str]] = (),
    *,
    cpu_num: int | None = None,
) -> None:
    """Join a Ray cluster, or start one on loopback, so that remote classes can be used.

    Args:
        master_address: The cluster's `host:port`. Without it, a local cluster is started.
        distributed_files: Globs of files to send to the workers, beside the program's `.py` files.
        cpu_num: The number of CPU slots, for a local cluster only.

    Example::

        import parl

        parl.connect("localhost:6006", distributed_files=["data/*.json"])
    """
    if master_address is not None and cpu_num is not None:
        raise UsageError("cpu_num sizes a local cluster; for another, give it to `xparl`")
    if cpu_num is not None and not (isinstance(cpu_num, int) and cpu_num > 0):
        raise UsageError(f"cpu_num must be a positive whole number, not {cpu_num!r}")
    address = None if master_address is None else Address.parse(master_address)
    if _connection and _connection.is_open:
        if _connection.address == address:
            return
        raise UsageError("already connected to another cluster; call parl.remote.client.disconnect")
    is_one = isinstance(distributed_files, str | os.PathLike)
    patterns: Any = [distributed_files] if is_one else distributed_files
    files = shipping.program_files(shipping.program_folder(), patterns)
    with tempfile.TemporaryDirectory() as folder:
        shipping.stage(files, Path(folder))
        open_connection(address, cpu_num, {"working_dir": folder} if files else {})


def disconnect() -> None:
    """End this process's remote objects, and its cluster if it is a local one."""
    global _connection
    if closing := _connection:
        _connection = None
        closing.ray.shutdown()


def current() -> Connection:
    if not (_connection and _connection.is_open):
        raise UsageError("call parl.connect() before creating a remote object")
    return _connection


def adopt_worker_connection() -> None:
    """In a worker, which Ray has connected: its object may make and call others."""
    global _connection
    _connection = Connection(containment.import_ray(), None)


@contextmanager
def connected(address: str, cpu_num: int | None = None) -> Iterator[Connection]:
    """For parl's own actors: the program's connection, or else one that ends with the block."""
    if _connection and _connection.is_open:
        yield _connection
        return
    open_connection(Address.parse(address) if address else None, cpu_num, {})
    try:
        yield current()
    finally:
        disconnect()


def open_connection(
    address: Address | None, cpu_num: int | None, runtime_env: Mapping[str, Any]
) -> None:
    global _connection
    if address:
        address.own_ip()
    containment.prepare(new_cluster=address is None)
    ray = containment.import_ray()
    if ray.is_initialized():
        raise UsageError("this process has called ray.init; let parl.connect start or join Ray")
    options = {"runtime_env": dict(runtime_env), "logging_level": logging.ERROR}
    with _keeping_sigterm():
        if address:
            _join(ray, address, options)
        else:
            with containment.private_home():
                ray.init(
                    "local",
                    num_cpus=cpu_num,
                    include_dashboard=False,
                    resources=containment.NO_TPU,
                    **options,
                )
    _connection = Connection(ray, address)


def _join(ray: Any, address: Address, options: Mapping[str, Any]) -> None:
    import psutil

    if not any(process.info["name"] == "raylet" for process in psutil.process_iter(["name"])):
        raise ParlError(
            f"this machine is not a node of a cluster; first run `xparl connect --address "
            f"{address} --cpu_num 0`"
        )
    try:
        ray.init(str(address), **options)
    except (ray.exceptions.RayError, ConnectionError, RuntimeError) as error:
        ray.shutdown()
        if isinstance(error, ray.exceptions.AuthenticationError):
            # Ray reads the token once in a process, so a second try in a notebook would fail too.
            advice = f"{containment.refused_token(address)}, and start this program again"
            raise ParlError(advice) from None
        raise ParlError(f"cannot join the cluster at {address}: {error}") from None


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray installs a handler of its own over the program's."""
    before = signal.getsignal(signal.SIGTERM)
    yield
    if callable(before) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, before)
