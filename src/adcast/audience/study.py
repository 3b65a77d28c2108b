"""What a model may learn from: users as they were before their cut-offs, less whatever gives the seeds away."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.audience.events.cutoffs import Cutoffs
from adcast.audience.giveaways import giveaway_values, giveaways
from adcast.audience.population import Population, users_within
from adcast.audience.seeds import FEWEST_SEEDS, Campaign
from adcast.audience.users import Users
from adcast.core.arrays import Array, Keys
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import note, warn
from adcast.core.keys import draws
from adcast.core.rows import Rows
from adcast.data.dataset import Dataset

_UNCUT = "; to learn from all their events, say --seed-date none"
_FEW_WITH_EVENTS = 0.25
_OTHERS_TO_CHECK = 100_000  # beside the seeds, for columns that give them away


@dataclass(frozen=True)
class Study:
    users: Users
    then: Population  # to learn from, and to measure on
    now: Population  # to rank
    left_out: list[str]  # the columns, and the values of events, that gave the seeds away


def study_of(users: Users, campaigns: list[Campaign], cutoffs: Cutoffs | None) -> Study:
    is_seed = np.zeros(len(users), bool)
    is_seed[np.concatenate([campaign.users for campaign in campaigns])] = True
    moments = cutoffs.moments if cutoffs else None
    described = users.described(moments)
    sample = _sample(described, is_seed, _usable(users, described, cutoffs))
    left_out = []
    if values := _giveaway_events(users, described, sample):
        left_out = _in_words(users, values)
        warn(f"left out the events with {listing(left_out)}, which give the seeds away: few others have any")
        users = users.without_events(values)
        described = users.described(moments)
        sample = _sample(described, is_seed, _usable(users, described, cutoffs))

    usable = _usable(users, described, cutoffs)
    campaigns = _usable_seeds(campaigns, usable, is_seed, cutoffs is not None)
    if cutoffs and (share := _have_events(users, described)[is_seed & usable].mean()) < _FEW_WITH_EVENTS:
        warn(f"only {share:.0%} of the seeds have an event before their date, so the events teach little{_UNCUT}")
    if columns := giveaways(described.schema, sample, users.mixes):
        warn(f"left out {listing(columns)}, which give the seeds away: with them the model would find nobody new")
    described = _without(described, columns)
    then = Population(described, campaigns, usable, cutoffs.drawn_for if cutoffs else None)
    if too_few := [one for one in range(len(campaigns)) if then.others(one).sum() < FEWEST_SEEDS]:
        whose = f" of {listing(campaigns[one].name for one in too_few)}" if len(campaigns) > 1 else ""
        raise AdcastError(
            f"{users.source.name} has fewer than {FEWEST_SEEDS} other users to set beside the seeds{whose}"
        )
    latest = replace(users.described(), schema=described.schema, sides=described.sides) if cutoffs else described
    return Study(users, then, Population(latest, campaigns, users.distinct), left_out + columns)


def _usable(users: Users, described: Dataset, cutoffs: Cutoffs | None) -> Array:
    """Whom to learn from. Those who are known only by their events have to have some."""
    usable = users.distinct & np.isfinite(cutoffs.moments) if cutoffs else users.distinct
    return usable & _have_events(users, described) if users.main_is_events else usable


def _have_events(users: Users, described: Dataset) -> Array:
    return np.any([described.cache.number_column(table.named("count")) > 0 for table in users.tables], axis=0)


def _usable_seeds(campaigns: list[Campaign], usable: Array, is_seed: Array, is_cut: bool) -> list[Campaign]:
    """The campaigns, with only those seeds that can be learned from."""
    count = int((usable & is_seed).sum())
    if count == is_seed.sum():
        return campaigns
    lack = "no date, or no event before it" if is_cut else "no other event"
    summary = f"{is_seed.sum() - count:,} of {is_seed.sum():,} seeds have {lack}"
    advice = _UNCUT if is_cut else ""
    narrowed = [campaign.among(usable) for campaign in campaigns]
    if count < FEWEST_SEEDS:
        raise AdcastError(f"{summary}, and at least {FEWEST_SEEDS} are needed{advice}")
    if emptied := [campaign.name for campaign in narrowed if not len(campaign.users)]:
        raise AdcastError(f"all the seeds of {listing(emptied)} have {lack}{advice}")
    (warn if count < is_seed.sum() / 2 else note)(f"{summary}, so nothing is learned from them")
    return narrowed


def _sample(described: Dataset, is_seed: Array, usable: Array) -> Rows:
    """The seeds, labelled 1, and other users weighted to stand for all."""
    share = min(1.0, users_within(described, _OTHERS_TO_CHECK) / len(described))
    wanted = usable & (is_seed | (draws(np.arange(len(described)), 0) < share))
    sample = described.rows.where(lambda rows: wanted[rows.index]).spool()
    sample.label, sample.weight = is_seed[sample.index], np.where(is_seed[sample.index], 1, 1 / share)
    return sample


def _giveaway_events(users: Users, described: Dataset, sample: Rows) -> dict[str, Keys]:
    """For each mix that has any, the values whose events give the seeds away."""
    mixes = [name for name in users.mixes if name in described.schema.inputs.lists]
    return {name: keys for name in mixes if len(keys := giveaway_values(name, sample))}


def _in_words(users: Users, values: dict[str, Keys]) -> list[str]:
    names = ((mix, name) for mix, keys in values.items() for name in users.names_in(mix, keys.tolist()).values())
    return sorted(f"{users.mixes[mix][1]} = {name}" for mix, name in names)


def _without(users: Dataset, names: list[str]) -> Dataset:
    columns = tuple(replace(c, dropped="gives the seeds away") if c.name in names else c for c in users.schema.columns)
    schema = replace(users.schema, columns=columns)
    if not schema.inputs.names:
        raise AdcastError(f"{users.name} has no column to compare users by")
    return replace(users, schema=schema, sides=[side.narrowed(schema) for side in users.sides])
