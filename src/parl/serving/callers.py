"""Who may call the server, and the context that each caller's questions get."""

import hmac
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from starlette.requests import Request

from parl.errors import ParlError
from parl.runs.settings import read_toml
from parl.wire.guards import Refusal, is_loopback

KEY_VARIABLE = "PARL_SERVE_KEY"


@dataclass(frozen=True)
class Caller:
    """The holder of a key or, with an empty one, any program on this machine."""

    key: str = field(default="", repr=False)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    may_set: Sequence[str] = ()
    variable: str = KEY_VARIABLE

    @property
    def open_names(self) -> list[str]:
        return [name for name in self.may_set if name not in self.fixed]

    def context(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        """Clients send metadata of their own, so any other name is ignored."""
        given = given or {}
        for name, value in self.fixed.items():
            if given.get(name) not in (None, value, str(value)):
                message = f"this caller's {name!r} is set by the server; leave it out"
                raise Refusal(403, message, "context_not_allowed")
        return {name: given[name] for name in self.open_names if name in given} | dict(self.fixed)


@dataclass(frozen=True)
class Callers:
    all: Sequence[Caller] = (Caller(),)

    @classmethod
    def read(cls, keys: Path | None, context: Mapping[str, str], may_set: Sequence[str]) -> Self:
        """Each table of `keys` is a context, named after the variable that holds its key."""
        usual = _key_in(KEY_VARIABLE)
        callers = [Caller(usual, context, may_set)] if usual or not keys else []
        tables = read_toml(keys) if keys else {}
        for variable, own in tables.items():
            # The message leaves the name out, which may be a key itself.
            if not (isinstance(own, dict) and variable.isidentifier() and variable.isupper()):
                raise ParlError(
                    f"{keys} needs a table for each key, named after the environment variable "
                    'that holds it, as in [ACME_KEY] with tenant = "acme" below'
                )
            if not (key := _key_in(variable)):
                raise ParlError(f"{keys} names {variable}; set a key in that variable")
            callers = [caller for caller in callers if caller.variable != variable]
            if same := [caller.variable for caller in callers if caller.key == key]:
                raise ParlError(f"{same[0]} and {variable} hold the same key; give each its own")
            callers.append(Caller(key, {**context, **own}, may_set, variable))
        if keys and not tables:
            raise ParlError(f"{keys} names no key")
        return cls(callers)

    @property
    def have_keys(self) -> bool:
        return all(caller.key for caller in self.all)

    def of(self, request: Request, own_page: bool = False) -> Caller:
        """Without a key, a web page in the user's browser must not get in either, unless it is the
        server's `own_page`. A site whose name was pointed at this machine still sends that name."""
        if self.have_keys:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            for caller in self.all if scheme.lower() == "bearer" else ():
                if hmac.compare_digest(given.encode(), caller.key.encode()):
                    return caller
            raise Refusal(401, "the key is missing or wrong", "invalid_api_key")
        url = request.url
        allowed = (None, f"{url.scheme}://{url.netloc}") if own_page else (None,)
        if not is_loopback(url.hostname or "") or request.headers.get("origin") not in allowed:
            message = "without a key, only programs on this machine are served"
            raise Refusal(403, message, "forbidden")
        return self.all[0]


def _key_in(variable: str) -> str:
    return os.environ.get(variable, "").strip()
