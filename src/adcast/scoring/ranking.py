"""Where a score stands among the users that an audience was drawn from. A chance of 0.04 means little by itself."""

from dataclasses import dataclass

import numpy as np

from adcast.core.arrays import Array, Doubles
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.saved import saved

# Shares of users, from the top. They lie closest there, where audiences are cut.
_SHARES = np.concatenate(([0], np.geomspace(1e-4, 0.05, 40, endpoint=False), np.linspace(0.05, 1, 96)))


@saved("ranking")
@dataclass(frozen=True)
class Ranking:
    users: int  # that were ranked
    campaign_column: str | None  # the model's input that names the campaign, if there are several
    campaigns: list[str | None]
    shares: Doubles
    scores: Doubles  # (campaigns, shares): the score that this share of the users lies above

    @classmethod
    def of(cls, users: int, campaign_column: str | None, samples: dict[str | None, Array]) -> "Ranking":
        """From the scores of a sample of the users, for each campaign."""
        scores = np.array([np.quantile(sample, 1 - _SHARES) for sample in samples.values()])
        return cls(users, campaign_column, list(samples), _SHARES, scores)

    def share_above(self, scores: Array, campaign: str | None = None) -> Doubles:
        """For each score, the share of users with a higher one: 0.03 is in the top 3%. Half of those tied count."""
        if self.campaign_column and campaign not in self.campaigns:
            hint = suggestion(str(campaign), map(str, self.campaigns))
            raise AdcastError(f"the model has no campaign {quoted(campaign)}; {hint}")
        own = self.scores[self.campaigns.index(campaign) if self.campaign_column else 0]
        levels, of_level = np.unique(own, return_inverse=True)
        least, most = np.ones(len(levels)), np.zeros(len(levels))
        np.minimum.at(least, of_level, self.shares)
        np.maximum.at(most, of_level, self.shares)
        return np.interp(scores, levels, (least + most) / 2, left=1, right=0)
