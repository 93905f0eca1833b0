"""An advantage method in one file: each episode is compared with its group's median.

One lucky episode then cannot push all its siblings below the baseline, as it does with a mean.

parl train geo --out runs/median --set train.algorithms=advantage.py:MedianBaseline
"""

from statistics import median

import parl


class MedianBaseline(parl.SwarmAlgorithm):
    def advantages(self, rewards):
        baseline = median(reward.total for reward in rewards)
        return [reward.total - baseline for reward in rewards]
