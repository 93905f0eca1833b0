"""A reward term in one file. It is added to the reward, and logged as `r_few_failures`.

parl train geo --out runs/careful --set reward.own_terms=reward_term.py:few_failures
"""

import parl


def few_failures(episode: parl.Episode) -> float:
    """Up to 0.1 off, by the share of all agents' calls that failed."""
    calls = episode.calls
    return -0.1 * sum(call.failed for call in calls) / max(len(calls), 1)
