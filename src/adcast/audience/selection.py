"""Each campaign's audience: who may be in it, who is best, and the table that lists them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from adcast.audience.matching.causes import in_words, is_fault
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import find_people, is_bare
from adcast.audience.options import AudienceOptions
from adcast.audience.quality import quality
from adcast.audience.seed_model import Learned
from adcast.audience.seeds import Campaign
from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import AdcastError
from adcast.core.findings import note, warn
from adcast.core.key_table import ABSENT
from adcast.core.keys import draws

# Users are ranked by one fold's models, and then a shortlist, well beyond the audience, by those of all folds.
_SHORTLIST_TIMES, _SHORTLIST_SPARE = 2, 5000


@dataclass(frozen=True)
class Choice:
    campaign: int
    name: str | None
    users: Indices  # best first
    scores: Doubles
    quality: dict[str, Any]


def excluded_users(directory: Directory, given: Any, encoding: str | None) -> Array:
    """Whether each user is in `given`, which is one list of people or several, or shares a contact with one who is."""
    excluded = np.zeros(len(directory), bool)
    if given is None:
        return excluded
    several = isinstance(given, list | tuple) and not is_bare(given) and not isinstance(given[0], dict)
    for part in given if several else [given]:
        listed = find_people(directory, part, encoding=encoding)
        excluded[directory.with_other_accounts(listed.all_users)] = True
        matched = int((listed.users != ABSENT).sum())
        summary = f"{listed.name}: {matched:,} of {len(listed.users):,} to exclude are users"
        causes = listed.causes(directory)
        faults = list(filter(is_fault, causes))
        if sum(cause["people"] for cause in faults) > len(listed.users) / 2:
            raise AdcastError("; ".join([f"{summary}, and the rest might be in the audience", *map(in_words, faults)]))
        (note if matched and not faults else warn)("; ".join([summary, *map(in_words, causes)]))
    return excluded


def choose(
    learned: Learned, campaigns: list[Campaign], accounts: pl.DataFrame, allowed: Array, size: int, seed: int
) -> list[Choice]:
    """`campaigns` have all their seeds, even those that nothing was learned from, and `accounts` are the seeds'."""
    then, now = learned.study.then, learned.study.now
    scores_then = learned.held_out_scores(then)
    scores_now = scores_then if now.users is then.users else learned.held_out_scores(now)
    may_leak = bool(learned.study.users.tables) and not learned.study.is_dated
    choices = []
    for number, campaign in enumerate(campaigns):
        pool = allowed.copy()
        pool[accounts.filter(pl.col("owner").is_in(campaign.users))["user"].to_numpy()] = False
        users, scores = _best(learned, number, np.flatnonzero(pool), scores_now[number], size, seed)
        held_out = scores_then[number]
        seeds, others = held_out[then.campaigns[number].users], held_out[then.others(number)]
        found = quality(seeds, others, size, int(pool.sum()), len(campaigns), may_leak)
        choices.append(Choice(number, campaign.name, users, scores, found))
    return choices


def table_of(learned: Learned, choice: Choice, asked: AudienceOptions, held: Indices) -> pl.DataFrame:
    """`held` are the users of the control group."""
    population, count = learned.study.now, len(choice.users)
    cells = learned.study.users.cells[choice.users]
    columns: dict[str, Any] = {"score": choice.scores, "rank": np.arange(1, count + 1)}
    if choice.name is not None:
        columns[population.campaign_column or "campaign"] = pl.repeat(choice.name, count, eager=True)
    if asked.held_share:
        columns["holdout"] = np.isin(choice.users, held)
    if asked.explain:
        explainer = replace(learned.model.explainer, given=population.campaign_column)
        columns |= explainer.reasons(population.rows(choice.users, choice.campaign))
    return cells.select(pl.first()).with_columns(**columns).with_columns(cells[name] for name in asked.keep)


def _best(learned: Learned, campaign: int, pool: Indices, scores: Array, size: int, seed: int) -> tuple[Indices, Array]:
    """The best `size` users of the pool, in order, and their scores. Ties are broken at random."""
    if not len(pool):
        raise AdcastError("every user is a seed or is excluded, so there is nobody to find")
    if size > len(pool):
        warn(f"only {len(pool):,} users are neither seeds nor excluded, so the audience is smaller than {size:,}")
    shortlist = np.sort(pool[np.argsort(-scores[pool], kind="stable")[: _SHORTLIST_TIMES * size + _SHORTLIST_SPARE]])
    final = learned.study.now.scores(learned.model.scorer, shortlist, campaign)
    best = np.lexsort((draws(shortlist, seed), -final))[:size]
    return shortlist[best], final[best]
