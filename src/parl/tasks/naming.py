"""Users' functions by name: `module:function` or `path/to/file.py:function`."""

import importlib
import importlib.util
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from parl.errors import ParlError
from parl.swarm.tools import name_of

# Objects that a Python program handed over, by the names that stand for them in the settings.
Given = Mapping[str, Any]
IN_MEMORY = "<python>:"
NOT_EXPORTED = "<export>"  # in place of the code that an export leaves out
COMMAND = "command:"  # before a command line that is a program
HUB = "hf:"  # before the name of a Hugging Face data set
MCP = "mcp:"
OPENENV = "openenv:"  # before the address of an OpenEnv server
PYTHON = "python:"  # before a function that stands for a chat endpoint

_MAIN_GUARD = re.compile(r"""^if __name__ == ["']__main__["']""", re.MULTILINE)


def resolve(key: str, name: str, given: Given) -> Any:
    """What the setting `key` names. This imports the module, and so runs its code."""
    if name in given:
        return given[name]
    if name == NOT_EXPORTED:
        raise ParlError(f"an export holds no code; name its {key} with --set {key}=…")
    if name.startswith(IN_MEMORY):
        raise ParlError(
            f"{key} was given in Python and cannot be found from here; name it with --set {key}=…"
        )
    module, _, attribute = name.rpartition(":")
    if not (module and attribute):
        raise ParlError(f"{key}: write {name!r} as module:function or file.py:function")
    try:
        if module.endswith(".py"):
            return attrgetter(attribute)(_import_file(Path(module).resolve()))
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise ParlError(f"{key}: cannot load {name!r}: {type(error).__name__}: {error}") from error


def resolve_function(key: str, name: str, given: Given) -> Callable[..., Any]:
    function: Callable[..., Any] = resolve(key, name, given)
    if not callable(function):
        raise ParlError(f"{key}: {name!r} is not a function")
    return function


def resolve_taking(
    key: str, name: str, given: Given, *parameters: str, optional: Sequence[str] = ()
) -> Callable[..., Any]:
    function = resolve_function(key, name, given)
    try:
        signature = inspect.signature(function)
        signature.bind(*parameters, **{n: None for n in optional if n in signature.parameters})
    except (TypeError, ValueError):
        raise ParlError(f"{key}: {name!r} must take ({', '.join(parameters)})") from None
    return function


def name_for(function: Callable[..., Any]) -> str:
    """A name by which the command finds the function later, if importing it would be safe."""
    name = name_of(function)
    module = sys.modules.get(getattr(function, "__module__", ""))
    file = getattr(module, "__file__", None) or ""
    if module and getattr(module, name, None) is function and file.endswith(".py"):
        source = Path(file).resolve()
        if module.__name__ != "__main__" or _MAIN_GUARD.search(source.read_text(errors="replace")):
            return f"{source}:{name}"
    return IN_MEMORY + name


@cache
def _import_file(path: Path) -> ModuleType:
    """As Python would import it from the folder above its package, so its own imports work."""
    path.stat()
    parts = [] if path.stem == "__init__" else [path.stem]
    root = path.parent
    while (root / "__init__.py").exists() and root != root.parent:
        parts, root = [root.name, *parts], root.parent
    if str(root) not in sys.path:
        sys.path.append(str(root))
    name = ".".join(parts)
    spec = importlib.util.find_spec(name) if all(map(str.isidentifier, parts)) else None
    if spec and spec.origin and Path(spec.origin).resolve() == path:
        return importlib.import_module(name)
    # Another module has that name.
    spec = importlib.util.spec_from_file_location(f"_parl_user_{len(sys.modules)}", path)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
