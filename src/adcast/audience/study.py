"""What a model may learn from: users as they were before their cut-offs, less whatever gives the seeds away."""

from dataclasses import dataclass, replace

import numpy as np

from adcast.audience.leakage.cutoffs import Cutoffs
from adcast.audience.leakage.giveaways import giveaway_values, giveaways
from adcast.audience.leakage.running_totals import running_totals
from adcast.audience.population import Population, users_within
from adcast.audience.seeds import FEWEST_SEEDS, Campaign
from adcast.audience.users import Users
from adcast.core.arrays import Array, Doubles, Keys
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import note, warn
from adcast.core.keys import draws
from adcast.core.personal import shown
from adcast.core.rows import Rows
from adcast.core.schema import find_name
from adcast.data.dataset import Dataset

_UNCUT = "; to learn from all their events, say --seed-date none"
_KEEP = "; if a column was known before they became customers, keep it with --known"
_FEW_WITH_EVENTS = 0.25
_OTHERS_TO_CHECK = 100_000  # beside the seeds, for columns that give them away
_OTHERS_TO_CORRELATE = 5000


@dataclass(frozen=True)
class Study:
    users: Users
    then: Population  # to learn from, and to measure on
    now: Population  # to rank
    left_out: list[str]  # the columns, and the values of events, that gave the seeds away
    is_dated: bool  # whether the seeds' dates kept out what they did as customers


def study_of(
    users: Users, campaigns: list[Campaign], dates: Doubles | None, cutoffs: Cutoffs | None, known: tuple[str, ...]
) -> Study:
    """`dates` has each seed's, and `known` is as the option."""
    is_seed = np.zeros(len(users), bool)
    is_seed[np.concatenate([campaign.users for campaign in campaigns])] = True
    moments = cutoffs.moments if cutoffs else None
    described = users.described(moments)
    sample = _sample(described, is_seed, _usable(users, described, cutoffs))
    spared = _vouched_for(known, users)
    left_out = []
    if values := _giveaway_events(users, described, sample, spared):
        left_out = _in_words(users, values)
        warn(f"left out the events with {listing(left_out)}, which give the seeds away: few others have any{_KEEP}")
        users = users.without_events(values)
        described = users.described(moments)
        sample = _sample(described, is_seed, _usable(users, described, cutoffs))

    usable = _usable(users, described, cutoffs)
    campaigns = _usable_seeds(campaigns, usable, is_seed, cutoffs is not None)
    if cutoffs and (share := _have_events(users, described)[is_seed & usable].mean()) < _FEW_WITH_EVENTS:
        warn(f"only {share:.0%} of the seeds have an event before their date, so the events teach little{_UNCUT}")
    latest = users.described() if cutoffs else described
    later = {} if dates is None else _later_columns(users, latest, is_seed, dates, spared)
    later_inputs = [name for inputs in later.values() for name in inputs]
    if columns := giveaways(described.schema, sample, {*users.mixes, *spared, *later_inputs}):
        warn(
            f"left out {listing(columns)}, which give the seeds away: with them the model would find nobody new{_KEEP}"
        )
    described = _without(described, [*later_inputs, *columns])
    then = Population(described, campaigns, usable, cutoffs.drawn_for if cutoffs else None)
    if too_few := [one for one in range(len(campaigns)) if then.others(one).sum() < FEWEST_SEEDS]:
        whose = f" of {listing(campaigns[one].name for one in too_few)}" if len(campaigns) > 1 else ""
        raise AdcastError(
            f"{users.source.name} has fewer than {FEWEST_SEEDS} other users to set beside the seeds{whose}"
        )
    latest = replace(latest, schema=described.schema, sides=described.sides) if cutoffs else described
    return Study(
        users, then, Population(latest, campaigns, users.distinct), [*left_out, *later, *columns], dates is not None
    )


def _vouched_for(known: tuple[str, ...], users: Users) -> set[str]:
    """The model's columns that are made of those which the user says were known beforehand."""
    made_of = {column.name: [column.name] for column in users.own.schema.columns}
    for table in users.tables:
        for name in table.schema.inputs.names:
            made_of.setdefault(name, []).extend(table.made_of(name))
    if "all" in known:
        return {column.name for table in users.tables for column in table.columns}.union(made_of)
    if unknown := [name for name in known if not find_name(name, made_of)]:
        raise AdcastError(f"there is no column {quoted(unknown[0])} for --known; {suggestion(unknown[0], made_of)}")
    return {made for name in known for made in made_of[str(find_name(name, made_of))]}


def _later_columns(
    users: Users, latest: Dataset, is_seed: Array, dates: Doubles, spared: set[str]
) -> dict[str, list[str]]:
    """What cannot be cut off at the seeds' dates, each with the model's columns that are made of it."""
    sample = _sample(latest, is_seed, users.distinct, _OTHERS_TO_CORRELATE)
    later = {}
    for total in running_totals(latest.schema, users.tables, sample, dates[sample.index]):
        if spared.isdisjoint(total.inputs):
            later[total.name] = list(total.inputs)
            warn(f"left out {quoted(total.name)} as a running total, since {total.evidence}{_KEEP}")
    for table in users.tables:
        if not table.has_dates and (inputs := [column.name for column in table.columns if column.name not in spared]):
            later[table.name] = inputs
            warn(f"left out the events in {quoted(table.name)}, which have no dates to cut them off by{_KEEP}")
    return later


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


def _sample(described: Dataset, is_seed: Array, usable: Array, others: int = _OTHERS_TO_CHECK) -> Rows:
    """The seeds, labelled 1, and other users weighted to stand for all."""
    share = min(1.0, users_within(described, others) / len(described))
    wanted = usable & (is_seed | (draws(np.arange(len(described)), 0) < share))
    sample = described.rows.where(lambda rows: wanted[rows.index]).spool()
    sample.label, sample.weight = is_seed[sample.index], np.where(is_seed[sample.index], 1, 1 / share)
    return sample


def _giveaway_events(users: Users, described: Dataset, sample: Rows, spared: set[str]) -> dict[str, Keys]:
    """For each mix that has any, the values whose events give the seeds away."""
    mixes = [name for name in users.mixes if name in described.schema.inputs.lists and name not in spared]
    return {name: keys for name in mixes if len(keys := giveaway_values(name, sample))}


def _in_words(users: Users, values: dict[str, Keys]) -> list[str]:
    names = ((mix, name) for mix, keys in values.items() for name in users.names_in(mix, keys.tolist()).values())
    return sorted(f"{users.mixes[mix][1]} = {shown(users.mixes[mix][1], name)}" for mix, name in names)


def _without(users: Dataset, names: list[str]) -> Dataset:
    columns = tuple(replace(c, dropped="gives the seeds away") if c.name in names else c for c in users.schema.columns)
    schema = replace(users.schema, columns=columns)
    if not schema.inputs.names:
        raise AdcastError(f"{users.name} has no column to compare users by{_KEEP if names else ''}")
    return replace(users, schema=schema, sides=[side.narrowed(schema) for side in users.sides])
