"""What a program is given."""

import re
from dataclasses import dataclass, field
from typing import Any

from parl.errors import ParlError

ROLE = r"[A-Za-z0-9_-]{1,64}"


@dataclass(frozen=True)
class Rollout:
    """One run of your program on one task. Its addresses work until the program returns.

    Attributes:
        address: What each role's address starts with.
        key: The API key for those addresses.
        environment: The task's open environment, if the run has one.

    Example:
        >>> import parl
        >>> parl.Rollout("http://127.0.0.1:8000/a1", "a key").url("lead")
        'http://127.0.0.1:8000/a1/lead/v1'
    """

    address: str
    key: str = field(repr=False)
    environment: Any = None

    def url(self, role: str) -> str:
        """Give the base URL of an OpenAI-compatible API for the agents in this role."""
        if not re.fullmatch(ROLE, role):
            raise ParlError(f"a role's name has letters, digits, _ and - alone, unlike {role!r}")
        return f"{self.address}/{role}/v1"
