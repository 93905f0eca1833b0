"""Requests of every kind that the orchestrator knew, some of them for the user's columns."""

import re
from collections.abc import Mapping
from random import Random

from parl.adapt.search import Wording
from parl.episode import Transcript, Turn
from parl.swarm.call_format import write_call
from parl.swarm.settings import DECLINE, FILL_TABLE
from parl.tasks.requests import draw_request

_OWN_SHARE = 0.6


def rehearsed(system_prompt: str, learned: Mapping[str, Wording], rng: Random) -> Transcript:
    """A drawn request with its plan, in which learned columns take the place of some others."""
    request = draw_request(rng, "train", is_wider=True)
    text, plan = request.text, request.plan
    if not plan:
        return Transcript("orchestrator", system_prompt, text, [Turn(write_call(DECLINE))])
    jobs, spare = [], rng.sample(sorted(learned), len(learned))
    for job in plan.columns:
        places = list(re.finditer(rf"(?<!\w){re.escape(job.name)}(?!\w)", text))
        is_plain = len(places) == 1 and not (job.where or job.sort or job.question or "(" in text)
        if is_plain and spare and rng.random() < _OWN_SHARE and spare[-1] not in text:
            job = learned[spare[-1]].job(spare.pop())
            text = text[: places[0].start()] + job.name + text[places[0].end() :]
        jobs.append(job)
    arguments = plan.model_copy(update={"columns": jobs}).model_dump(exclude_defaults=True)
    return Transcript(
        "orchestrator", system_prompt, text, [Turn(write_call(FILL_TABLE, **arguments))]
    )
