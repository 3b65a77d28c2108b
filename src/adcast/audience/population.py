"""The users and each campaign's seeds among them, as rows for a model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adcast.audience.seeds import Campaign
from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.rows import Layout, Rows
from adcast.core.schema import Column, Schema, Target
from adcast.data.cells.spelling import Spelling
from adcast.data.dataset import Dataset
from adcast.data.join import joined
from adcast.scoring.scorer import Scorer

_USERS_AT_ONCE = 16_384
_MOST_LIST_VALUES = 2_000_000


@dataclass(frozen=True)
class Population:
    """The users, and each campaign's seeds among them."""

    users: Dataset
    campaigns: list[Campaign]
    eligible: Array  # the users that may stand for everyone else
    drawn_for: Indices | None = None  # where users are cut off as one campaign's seeds are: which that is

    @property
    def seed_count(self) -> int:
        return sum(len(campaign.users) for campaign in self.campaigns)

    @cached_property
    def campaign_column(self) -> str | None:
        """The column that is added to tell campaigns apart, if there are several."""
        taken = {column.name for column in self.users.schema.columns}
        names = ("campaign", "seed_campaign", "lookalike_seed_campaign")
        return next(name for name in names if name not in taken) if len(self.campaigns) > 1 else None

    @cached_property
    def schema(self) -> Schema:
        """That of the model, whose rows are pairs of a user and a campaign."""
        added = (Column(self.campaign_column, "category"),) if self.campaign_column else ()
        columns = self.users.schema.columns + added
        return replace(
            self.users.schema,
            columns=columns,
            targets=(Target("seed"),),
            group=self.campaign_column,
            time=None,
            weight=None,
        )

    def others(self, campaign: int) -> Array:
        """Whether each user may be set beside this campaign's seeds."""
        others = self.eligible.copy() if self.drawn_for is None else self.eligible & (self.drawn_for == campaign)
        others[self.campaigns[campaign].users] = False
        return others

    def unjoined(self, users: Indices, campaign: int | Indices) -> Rows:
        rows = self.users.cache.take(users)
        if not self.campaign_column:
            return rows
        keys = np.array([Spelling().key(campaign.name) for campaign in self.campaigns], np.uint64)[campaign]
        all_keys = np.column_stack((rows.keys, np.broadcast_to(keys, len(rows))))
        return replace(rows, layout=rows.layout + Layout((self.campaign_column,)), keys=all_keys)

    def dataset(self, unjoined: Rows) -> Dataset:
        dropped = {column.name for column in self.schema.columns} - set(self.schema.layout.names)
        common = {name: own for name, own in self.users.common_values.items() if name not in dropped}
        return Dataset(self.users.name, self.schema, self.users.sides, unjoined, common_values=common)

    def rows(self, users: Indices, campaign: int) -> Rows:
        """These users in one campaign, ready to be scored."""
        return joined(self.unjoined(users, campaign).select(self.schema.layout), self.users.sides)

    def scores(self, scorer: Scorer, users: Indices, campaign: int) -> Doubles:
        return np.concatenate([scorer(self.rows(some, campaign)) for some in self.pieces(users)])

    def pieces(self, users: Indices) -> list[Indices]:
        """Each with few enough to score at once."""
        most = users_within(self.users, _USERS_AT_ONCE)
        return [users[start : start + most] for start in range(0, len(users), most)]


def users_within(users: Dataset, most: int) -> int:
    """How many to work on: `most`, or fewer if their lists are long, as those of events are."""
    values_of_a_user = len(users.cache.lists.values) / len(users)
    return max(min(most, int(_MOST_LIST_VALUES / max(values_of_a_user, 1))), 1)
