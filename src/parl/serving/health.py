"""What `/health` says. It needs no key, so it names no address."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from parl.clients.client import HttpClient
from parl.clients.function import FunctionClient

# A server that a balancer has taken out gets no question that could show it to be well again.
_RECENT_SECONDS = 30.0


@dataclass
class Health:
    """Only what no one caller can bring about makes the server `unavailable`."""

    is_stopping: bool = False
    is_halted: bool = False
    has_failed: bool = False  # both since the last answer

    def report(
        self, endpoints: Sequence[HttpClient | FunctionClient], is_full: bool
    ) -> dict[str, Any]:
        hanging = sum(endpoint.room.hanging for endpoint in endpoints)
        lockouts = [own.locked_out_at for own in endpoints if own.locked_out_at is not None]
        is_locked_out = any(time.monotonic() - moment < _RECENT_SECONDS for moment in lockouts)
        grave = {
            "the server is shutting down": self.is_stopping,
            "the swarm has stopped spending": self.is_halted,
            "a model's server cannot be reached, or refuses the key": is_locked_out,
            "no question is admitted until a model replies": is_full and hanging,
        }
        lesser = {
            f"requests to a model are overdue: {hanging}": hanging,
            "a model's server has asked for a pause": any(own.room.is_quiet for own in endpoints),
            "the last question failed": self.has_failed,
        }
        problems = [problem for problem, holds in (grave | lesser).items() if holds]
        status = "unavailable" if any(grave.values()) else "degraded" if problems else "ok"
        return {"status": status, "problems": problems}
