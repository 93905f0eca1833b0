"""The wordings that have been tried for a column, and which to try next."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from parl.adapt.hindsight import Options
from parl.episode import Episode
from parl.tables.plan import Job


class Wording(NamedTuple):
    """The parts of a job that say how its column is read."""

    type: str = "text"
    query: str = ""
    question: str = ""

    @classmethod
    def of(cls, episode: Episode) -> Self | None:
        for call in episode.orchestrator.calls:
            if call.table and not call.failed:
                job: Mapping[str, Any] = next(iter(call.arguments["columns"]), {})
                return cls(**{part: job[part] for part in cls._fields if part in job})
        return None

    def job(self, heading: str) -> Job:
        return Job.model_validate({"name": heading, **self._asdict()})


@dataclass(frozen=True)
class Search:
    options: Options
    rewards: dict[str, float]  # by wording, as JSON, so that a checkpoint keeps them

    @property
    def tried(self) -> dict[Wording, float]:
        return {Wording(*json.loads(key)): reward for key, reward in self.rewards.items()}

    @property
    def best(self) -> Wording | None:
        """Of equals, the earliest."""
        tried = self.tried
        return max(tried, key=tried.__getitem__, default=None)

    def note(self, wording: Wording, reward: float) -> None:
        self.rewards[json.dumps(wording)] = reward

    def untried(self, count: int) -> list[Wording]:
        """Each differs from the best in one part. The options that were tried least come first."""
        tried = self.tried
        base = self.best or Wording(*(own[0] for own in self.options))
        uses = Counter(pair for wording in tried for pair in enumerate(wording))
        changes = [
            (uses[part, option], rank / len(own), base._replace(**{Wording._fields[part]: option}))
            for part, own in enumerate(self.options)
            for rank, option in enumerate(own)
        ]
        wordings = dict.fromkeys(wording for *_, wording in sorted(changes))
        return [wording for wording in wordings if wording not in tried][:count]
