"""`adcast.lookalike`"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.audience import contest
from adcast.audience.giveaways import giveaways
from adcast.audience.learning import Learning
from adcast.audience.matching import Directory, is_bare
from adcast.audience.options import AudienceOptions
from adcast.audience.quality import quality
from adcast.audience.seeds import FEWEST_SEEDS, Campaign, campaigns_of
from adcast.audience.traits import traits
from adcast.click.job import Config
from adcast.core.arrays import Array, Indices
from adcast.core.errors import AdcastError, listing, note, quoted, warn
from adcast.core.io.config import merged
from adcast.core.io.locations import Location, located
from adcast.core.keys import draws
from adcast.data.dataset import Dataset
from adcast.data.formats import format_named
from adcast.data.join import joins_of
from adcast.data.labels.labelling import kept_column
from adcast.data.source import Data, Source
from adcast.data.write import check_table_name, write_table
from adcast.pipeline.pipeline import Pipeline
from adcast.pipeline.settings import Settings, split_options

_OTHERS_TO_CHECK, _SHORTLIST = 100_000, 2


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
        asked = AudienceOptions.parse(
            {name: given.pop(name) for name in AudienceOptions.model_fields if name in given}, "lookalike"
        )
        settings, rest = split_options(given)
        with settings.applied():
            audience = _Search(Source.of(users, settings.format), asked, settings, rest).run(seeds, report)
    if output is not None:
        write_table([audience.table], located(output))
    return audience


@dataclass
class _Search:
    source: Source
    asked: AudienceOptions
    settings: Settings
    options: dict[str, Any]

    def run(self, seeds: Any, report: Location | None) -> Audience:
        asked = self.asked
        users = self._read_users()
        directory = Directory(users.extras[asked.id])
        eligible = directory.firsts() == np.arange(len(users))
        if not eligible.all():
            warn(f"{users.name}: left out {(~eligible).sum():,} rows whose {quoted(asked.id)} is empty or a repeat")
        campaigns, match_rate = campaigns_of(directory.read(seeds, asked.seed_id), asked.campaign, asked.value)
        if eligible.sum() - max(len(campaign.users) for campaign in campaigns) < FEWEST_SEEDS:
            raise AdcastError(f"nearly every user in {users.name} is a seed, so there is nobody to find")
        allowed, size = eligible & ~self._excluded(directory), asked.users_of(int(eligible.sum()))
        users, left_out = _without_giveaways(users, campaigns, eligible)
        learning = Learning(users, campaigns, eligible, self.settings, self.options)
        tables, qualities = [], []
        for number, (campaign, scores) in enumerate(zip(campaigns, learning.held_out_scores(), strict=True)):
            others = np.ones(len(users), bool)
            others[campaign.users] = False
            found = quality(scores[campaign.users], scores[others & eligible], size)
            chosen, table = self._chosen(learning, number, np.flatnonzero(others & allowed), scores, size)
            if report is not None:
                found["traits"] = traits(self.source, users.schema, len(users), chosen) if number < 10 else []
            tables.append(table)
            qualities.append({"campaign": campaign.name, "size": len(table)} | found)
        if alike := [found["campaign"] for found in qualities if not found["distinct"]]:
            whose = "the seeds" if alike == [None] else f"the seeds of {listing(alike)}"
            warn(f"{whose} look no different from everyone else, so the audience may be no better than random")
        if report is not None:
            from adcast.report.audience import write_audience

            write_audience(qualities, match_rate, left_out, located(report))
        return Audience(pl.concat(tables), learning.model, qualities, match_rate, left_out)

    def _read_users(self) -> Dataset:
        asked, settings = self.asked, self.settings
        if settings.label or settings.clicks or settings.since or settings.until or settings.objective != "binary":
            raise AdcastError("lookalike makes its label from the seeds, and reads every user")
        if settings.valid is not None or settings.folds == 1:
            raise AdcastError("lookalike validates on held-out seeds, in two folds or more")
        if clash := {"score", "rank", "holdout"} & {asked.id, *asked.keep}:
            raise AdcastError(f"cannot keep a column named {quoted(clash.pop())}, since the output has its own")
        extras = tuple(dict.fromkeys((asked.id, *asked.keep)))
        sample = self.source.sample(10)[0]
        kept_column(sample, asked.id)
        declared = settings.but(ignore=(*settings.ignore, asked.id), format=None)
        types = format_named("tencent2018").types if self.source.name.lower().endswith("userfeature.data") else {}
        declared = declared.but(
            type={name: kind for name, kind in types.items() if sample.find(name) is not None} | settings.type
        )
        return Dataset.infer(self.source, joins_of(settings.join), declared, extras)

    def _excluded(self, directory: Directory) -> Array:
        excluded, given = np.zeros(len(directory.ids), bool), self.asked.exclude
        several = isinstance(given, list | tuple) and not is_bare(given) and not isinstance(given[0], dict)
        for part in () if given is None else given if several else [given]:
            listed = directory.read(part)
            excluded[listed.users[listed.users >= 0]] = True
            matched = int((listed.users >= 0).sum())
            (note if matched else warn)(f"{listed.name}: {matched:,} of {len(listed.users):,} to exclude are users")
        return excluded

    def _chosen(
        self, learning: Learning, number: int, pool: Indices, scores: Array, size: int
    ) -> tuple[Indices, pl.DataFrame]:
        if not len(pool):
            raise AdcastError("every user is a seed or is excluded, so there is nobody to find")
        if size > len(pool):
            warn(f"only {len(pool):,} users are neither seeds nor excluded, so the audience is smaller than {size:,}")
        shortlist = np.sort(pool[np.argsort(-scores[pool], kind="stable")[: _SHORTLIST * size + 1000]])
        refined = learning.refined(shortlist, number, scores[shortlist])
        best = np.lexsort((draws(shortlist, self.settings.seed), -refined))[:size]
        chosen, name = shortlist[best], learning.campaigns[number].name
        columns: dict[str, Any] = {"score": refined[best], "rank": np.arange(1, len(best) + 1)}
        if name is not None:
            columns[learning.campaign_column or "campaign"] = pl.repeat(name, len(best), eager=True)
        if self.asked.held_share:  # drawn by user, so that campaigns mostly agree on who is held out
            turns = draws(chosen, self.settings.seed + 1).argsort().argsort()
            columns["holdout"] = turns < round(self.asked.held_share * len(best))
        if self.asked.explain:
            explainer = replace(learning.model.explainer, given=learning.campaign_column)
            columns |= explainer.reasons(learning.rows(chosen, number), 3)
        extras = learning.users.extras[chosen]
        return chosen, extras.select(pl.first()).with_columns(**columns).with_columns(extras[:, 1:])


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
