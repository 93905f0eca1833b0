import copy
import gc
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import parl
from parl.remote import exceptions

pytestmark = pytest.mark.usefixtures("connected")


class Base:
    def __init__(self, start):
        self.total = start


@parl.remote_class
class Counter(Base):
    unit = "apples"

    def __init__(self, start=0):
        super(Counter, self).__init__(int(start))  # noqa: UP008  (as older programs write it)

    def add(self, amount, *, name=None):
        self.total += amount
        self.last = name
        return self.total

    @property
    def doubled(self):
        return 2 * self.total

    def run(self, function, *arguments):
        return function(self, *arguments)

    def divide_by_zero(self):
        return self.total / 0


class Waiter:
    def __init__(self, fails=False):
        if fails:
            raise KeyError("no such setting")

    def wait_for(self, path):
        while not Path(path).exists():
            time.sleep(0.01)
        return Path(path).read_text()

    def grow(self, megabytes):
        self.ballast = np.ones(megabytes << 20, np.uint8)
        time.sleep(60)


LaterWaiter = parl.remote_class(wait=False)(Waiter)


@pytest.fixture(scope="module")
def shared():
    return Counter(1)


@pytest.fixture
def counter(shared):
    shared.total = 1
    return shared


def test_methods_and_attributes_act_on_one_object_in_another_process(counter):
    assert counter.run(lambda _: os.getpid()) != os.getpid()
    assert counter.add(2, name="pears") == 3
    assert (counter.total, counter.doubled, counter.last, counter.unit) == (3, 6, "pears", "apples")
    counter.made_later = [1]
    counter.made_later.append(2)  # a copy
    assert counter.run(lambda self: self.made_later) == [1]
    assert not hasattr(counter, "missing")
    with pytest.raises(exceptions.RemoteAttributeError, match="missing"):
        counter.missing()


@pytest.mark.parametrize("size", [3, 300_000])
def test_arrays_arrive_as_copies_that_may_be_changed(counter, size):
    sent = np.zeros((size, 2)).T
    received = counter.run(lambda _, array: array.__iadd__(1), sent)
    received += 1
    assert (received.shape, received.min(), received.max(), sent.max()) == ((2, size), 2, 2, 0)


def test_an_exception_brings_its_traceback_and_leaves_the_object_alive(counter):
    with pytest.raises(exceptions.RemoteError) as raised:
        counter.divide_by_zero()
    assert "return self.total / 0" in str(raised.value)
    assert str(raised.value).endswith("ZeroDivisionError: division by zero")
    with pytest.raises(exceptions.RemoteError, match="SystemExit: 3"):
        counter.run(lambda _: sys.exit(3))
    assert counter.add(1) == 2


def test_values_that_cannot_travel_are_named(counter):
    class Unloadable:
        def __reduce__(self):
            return int, ("not a number",)

    with pytest.raises(exceptions.RemoteSerializeError, match=r"argument of Counter\.add"):
        counter.add(threading.Lock())
    with pytest.raises(exceptions.RemoteSerializeError, match=r"result of Counter\.run"):
        counter.run(lambda _: threading.Lock())
    with pytest.raises(exceptions.RemoteDeserializeError, match=r"sent to Counter\.add"):
        counter.add(Unloadable())
    assert counter.total == 1


def test_the_users_code_has_its_real_home(counter):
    assert counter.run(lambda _: Path.home()) == Path.home()


def test_a_copy_of_the_instance_is_no_new_remote_object(counter):
    assert counter.run(lambda self: type(copy.deepcopy(self))) is Counter


def test_a_proxy_can_be_handed_to_another_object_and_destroyed(counter):
    other = Counter(10)
    assert counter.run(lambda _, proxy: proxy.add(5), other) == 15
    assert other.total == 15
    other.destroy()
    with pytest.raises(exceptions.RemoteError, match="destroyed"):
        other.add(1)


def test_futures(tmp_path):
    waiter = LaterWaiter()
    future = waiter.wait_for(tmp_path / "go")
    failing = waiter.wait_for(None)
    del waiter  # the futures keep it alive
    gc.collect()
    assert future.empty()
    for get in (future.get_nowait, lambda: future.get(timeout=0.05)):
        with pytest.raises(exceptions.FutureObjectEmpty):
            get()
    (tmp_path / "draft").write_text("done")
    (tmp_path / "draft").rename(tmp_path / "go")
    assert (future.get(), future.empty(), future.get_nowait()) == ("done", False, "done")
    with pytest.raises(exceptions.FutureFunctionError, match="TypeError"):
        failing.get()
    assert type(Waiter()) is Waiter


def test_a_failed_constructor_is_reported():
    with pytest.raises(exceptions.RemoteError, match="invalid literal"):
        Counter("many")
    with pytest.raises(exceptions.FutureFunctionError, match="no such setting"):
        LaterWaiter(fails=True).wait_for(".").get()


def test_a_dead_worker_is_an_error():
    counter = Counter()
    for _ in range(2):
        with pytest.raises(exceptions.RemoteError, match="process of Counter has died"):
            counter.run(lambda _: os._exit(1))


def test_an_object_that_outgrows_its_memory_is_ended():
    waiter = parl.remote_class(max_memory=20)(Waiter)()
    with pytest.raises(exceptions.RemoteError, match="max_memory=20 MB"):
        waiter.grow(60)


def test_a_full_cluster_is_an_error_until_a_proxy_is_collected(counter):
    from parl.remote.slots import Slot

    taken = [Slot("test", cpus=1) for _ in range(4)]
    last = Counter(1)
    with pytest.raises(exceptions.ResourceError, match=r"full.*6 CPU are taken"):
        Counter(2)
    del last
    assert Counter(3).total == 3
    for slot in taken:
        slot.release()
    with pytest.raises(exceptions.ResourceError, match="1000 GPU, and no node"):
        parl.remote_class(n_gpu=1000)(Waiter)()
