"""`adcast.lookalike`"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.audience import contest
from adcast.audience.giveaways import giveaways
from adcast.audience.learning import Learned, Population, learn
from adcast.audience.matching import Directory, is_bare
from adcast.audience.members import models_for_seeds
from adcast.audience.options import AudienceOptions
from adcast.audience.quality import quality
from adcast.audience.seeds import FEWEST_SEEDS, Campaign, campaigns_of
from adcast.audience.traits import traits
from adcast.click.pipeline import Pipeline
from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, listing, note, quoted, warn
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.core.keys import draws
from adcast.data.dataset import Dataset
from adcast.data.formats import format_named
from adcast.data.join import joins_of
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Data, Source
from adcast.data.write import check_table_name, write_table
from adcast.training.options.settings import Settings, read_settings

_OTHERS_TO_CHECK = 100_000  # beside the seeds, for columns that give them away
# Users are ranked by one fold's models, and then a shortlist, well beyond the audience, by those of all folds.
_SHORTLIST_TIMES, _SHORTLIST_SPARE = 2, 1000
_MOST_WITH_TRAITS = 10  # campaigns in a report, since each reads the table again


@dataclass(repr=False)
class Audience:
    table: pl.DataFrame  # best first, for each campaign in turn
    model: Pipeline  # scores new users
    quality: list[dict[str, Any]] = field(default_factory=list)  # for each campaign, from held-out seeds
    match_rate: float | None = None
    left_out: list[str] = field(default_factory=list)  # columns that gave the seeds away

    def __repr__(self) -> str:
        return repr(self.table)


def lookalike(
    users: Data,
    seeds: Any = None,
    *,
    output: Location | None = None,
    report: Location | None = None,
    config: Config = None,
    **options: Any,
) -> Audience:
    """The users who most resemble the seeds. Options are as in docs/options.md.

    The result has the audience as a `table`, the `model`, each campaign's `quality`, the seeds' `match_rate`,
    and the columns that were `left_out`.
    """
    given = merged(config, options)
    if output is not None:
        check_table_name(located(output))
    if seeds is None and given.get("format") == "tencent2018" and report is None:
        pairs = given.pop("pairs", None)
        model, table = contest.submission(Path(users), pairs, given)
        audience = Audience(table, model)
    elif seeds is None or not {"id", "size"} <= given.keys():
        raise AdcastError("lookalike needs --seeds FILE, --id COL and --size N or P%")
    else:
        own = {name: given.pop(name) for name in AudienceOptions.model_fields if name in given}
        asked = AudienceOptions.parse(own, "lookalike")
        settings = read_settings(given, models_for_seeds)
        with settings.applied():
            source = Source.of(users, settings.format, settings.encoding)
            audience = _find_audience(source, seeds, asked, settings, report)
    if output is not None:
        write_table([audience.table], located(output))
    return audience


def _find_audience(
    source: Source, seeds: Any, asked: AudienceOptions, settings: Settings, report: Location | None
) -> Audience:
    users = _read_users(source, asked, settings)
    directory = Directory(users.extras[asked.id], settings.encoding)
    eligible = directory.firsts() == np.arange(len(users))
    if not eligible.all():
        warn(f"{users.name}: left out {(~eligible).sum():,} rows whose {quoted(asked.id)} is empty or a repeat")
    campaigns, match_rate = campaigns_of(directory.read(seeds, asked.seed_id), asked.campaign, asked.value)
    if eligible.sum() - max(len(campaign.users) for campaign in campaigns) < FEWEST_SEEDS:
        raise AdcastError(f"nearly every user in {users.name} is a seed, so there is nobody to find")
    allowed = eligible & ~_excluded(directory, asked.exclude)
    size = asked.users_of(int(eligible.sum()))
    users, left_out = _without_giveaways(users, campaigns, eligible)
    learned = learn(Population(users, campaigns, eligible), settings)

    tables, qualities = [], []
    for number, (campaign, scores) in enumerate(zip(campaigns, learned.held_out_scores(), strict=True)):
        others = np.ones(len(users), bool)
        others[campaign.users] = False
        found = quality(scores[campaign.users], scores[others & eligible], size)
        chosen, final_scores = _best(learned, number, np.flatnonzero(others & allowed), scores, size, settings.seed)
        if report is not None:
            found["traits"] = traits(source, users.schema, len(users), chosen) if number < _MOST_WITH_TRAITS else []
        tables.append(_table(learned, number, chosen, final_scores, asked, settings.seed))
        qualities.append({"campaign": campaign.name, "size": len(chosen)} | found)
    if alike := [found["campaign"] for found in qualities if not found["distinct"]]:
        whose = "the seeds" if alike == [None] else f"the seeds of {listing(alike)}"
        warn(f"{whose} look no different from everyone else, so the audience may be no better than random")
    if report is not None:
        from adcast.report.audience import write_audience

        write_audience(qualities, match_rate, left_out, located(report))
    return Audience(pl.concat(tables), Pipeline(learned.model), qualities, match_rate, left_out)


def _read_users(source: Source, asked: AudienceOptions, settings: Settings) -> Dataset:
    if clash := {"score", "rank", "holdout"} & {asked.id, *asked.keep}:
        raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
    sample = source.sample(10)[0]
    kept_column(sample, asked.id)  # a misspelt id is named before the table is read
    contest_types = format_named("tencent2018").types if source.name.lower().endswith("userfeature.data") else {}
    types = {name: kind for name, kind in contest_types.items() if sample.find(name) is not None} | settings.type
    declared = settings.but(ignore=(*settings.ignore, asked.id), format=None, type=types)
    joins = joins_of(settings.join, settings.encoding)
    return Dataset.infer(source, joins, declared, tuple(dict.fromkeys((asked.id, *asked.keep))))


def _excluded(directory: Directory, given: Any) -> Array:
    """Whether each user is in `given`: one list of people, or several."""
    excluded = np.zeros(len(directory.ids), bool)
    if given is None:
        return excluded
    several = isinstance(given, list | tuple) and not is_bare(given) and not isinstance(given[0], dict)
    for part in given if several else [given]:
        listed = directory.read(part)
        users = listed.users[listed.users >= 0]
        excluded[users] = True
        (note if len(users) else warn)(f"{listed.name}: {len(users):,} of {len(listed.users):,} to exclude are users")
    return excluded


def _best(learned: Learned, campaign: int, pool: Indices, scores: Array, size: int, seed: int) -> tuple[Indices, Array]:
    """The best `size` users of the pool, in order, and their scores. Ties are broken at random."""
    if not len(pool):
        raise AdcastError("every user is a seed or is excluded, so there is nobody to find")
    if size > len(pool):
        warn(f"only {len(pool):,} users are neither seeds nor excluded, so the audience is smaller than {size:,}")
    shortlist = np.sort(pool[np.argsort(-scores[pool], kind="stable")[: _SHORTLIST_TIMES * size + _SHORTLIST_SPARE]])
    refined = learned.refined(shortlist, campaign, scores[shortlist])
    best = np.lexsort((draws(shortlist, seed), -refined))[:size]
    return shortlist[best], refined[best]


def _table(
    learned: Learned, campaign: int, chosen: Indices, scores: Array, asked: AudienceOptions, seed: int
) -> pl.DataFrame:
    population = learned.population
    columns: dict[str, Any] = {"score": scores, "rank": np.arange(1, len(chosen) + 1)}
    if (name := population.campaigns[campaign].name) is not None:
        columns[population.campaign_column or "campaign"] = pl.repeat(name, len(chosen), eager=True)
    if asked.held_share:  # drawn by user, so that campaigns mostly agree on who is held out
        turns = draws(chosen, seed + 1).argsort().argsort()
        columns["holdout"] = turns < round(asked.held_share * len(chosen))
    if asked.explain:
        explainer = replace(learned.model.explainer, given=population.campaign_column)
        columns |= explainer.reasons(population.rows(chosen, campaign))
    extras = population.users.extras[chosen]
    return extras.select(pl.first()).with_columns(**columns).with_columns(extras[:, 1:])


def _without_giveaways(users: Dataset, campaigns: list[Campaign], eligible: Array) -> tuple[Dataset, list[str]]:
    is_seed = np.zeros(len(users), bool)
    is_seed[np.concatenate([campaign.users for campaign in campaigns])] = True
    share = min(1.0, _OTHERS_TO_CHECK / len(users))
    sample = users.rows.where(
        lambda rows: is_seed[rows.index] | eligible[rows.index] & (draws(rows.index, 0) < share)
    ).spool()
    sample.label, sample.weight = is_seed[sample.index], np.where(is_seed[sample.index], 1, 1 / share)
    if found := giveaways(users.schema, sample):
        warn(f"left out {listing(found)}, which give the seeds away: with them the model would find nobody new")
    columns = tuple(replace(c, dropped="gives the seeds away") if c.name in found else c for c in users.schema.columns)
    schema = replace(users.schema, columns=columns, time=None, group=None)
    if not schema.inputs.names:
        raise AdcastError(f"{users.name} has no column to compare users by")
    return replace(users, schema=schema, sides=[side.narrowed(schema) for side in users.sides]), found
