import doctest
import inspect
import re

import pytest

import parl
from parl.ask.answering import Answer
from parl.episode import Call, Transcript, Turn
from parl.utils import logger, summary


def exported(module):
    """The classes and functions in `__all__`, and the public ones of the modules that it lists."""
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.ismodule(value):
            yield value
            continue
        for member_name, member in vars(value).items():
            is_own = getattr(member, "__module__", None) == value.__name__
            if is_own and callable(member) and not member_name.startswith("_"):
                yield member


MODULES = (parl, parl.algorithms, parl.env, parl.utils, parl.router)
EXPORTED = dict.fromkeys(value for module in MODULES for value in exported(module))
each_public_name = pytest.mark.parametrize(
    "public", [*EXPORTED, Answer, Call, Transcript, Turn], ids=lambda public: public.__name__
)


def parameters(public):
    if public is parl.Swarm:  # its constructor is not public
        return []
    found = inspect.signature(public.__init__ if inspect.isclass(public) else public).parameters
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [name for name, slot in found.items() if name != "self" and slot.kind not in variadic]


@pytest.fixture
def own_log(monkeypatch):
    """Examples set the log's folder and level, which are the whole process's."""
    monkeypatch.setattr(logger, "_folder", None)
    monkeypatch.setattr(logger._logger, "handlers", [logger._screen])
    monkeypatch.setattr(logger._screen, "level", logger._screen.level)
    yield
    summary.close()
    for file in logger._logger.handlers[1:]:
        file.close()


@each_public_name
def test_a_docstring_has_an_example_and_describes_each_parameter(public):
    docstring = public.__doc__ or ""  # unlike `inspect.getdoc`, never a base class's
    assert re.search(r"^ *Example:(:$|\n +>>> )", docstring, re.MULTILINE)
    described = re.findall(r"^ +(\w+): \S", docstring, re.MULTILINE)
    assert [name for name in parameters(public) if name not in described] == []


@each_public_name
@pytest.mark.usefixtures("own_log")
def test_examples_pass(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    for test in doctest.DocTestFinder().find(public, globs={}):
        failed, _ = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
        assert not failed, "".join(report)
