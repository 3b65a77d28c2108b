"""`adcast.lookalike`"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from adcast.audience import contest
from adcast.audience.holdout import control_group, power_of
from adcast.audience.leakage.cutoffs import cutoffs_for, seed_dates
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import find_people
from adcast.audience.members import models_for_seeds
from adcast.audience.options import AudienceOptions, audience_size
from adcast.audience.output import output_path, uploaded, written
from adcast.audience.quality import overall_verdict, warn_of_doubts
from adcast.audience.seed_model import learn
from adcast.audience.seeds import FEWEST_SEEDS, campaigns_of, match_report
from adcast.audience.selection import choose, excluded_users, table_of
from adcast.audience.study import study_of
from adcast.audience.traits import traits
from adcast.audience.upload import Upload, campaign_paths
from adcast.audience.users import Users, read_users
from adcast.click.pipeline import Pipeline
from adcast.core.errors import AdcastError
from adcast.core.findings import Finding, collected
from adcast.core.io.config import Config, merged
from adcast.core.io.locations import Location, located
from adcast.data.source import Data
from adcast.training.options.settings import Settings, read_settings

_MOST_WITH_TRAITS = 10  # campaigns in a report, since each reads the table again


@dataclass(repr=False)
class Audience:
    table: pl.DataFrame  # the chosen users, best first, for each campaign in turn
    model: Pipeline  # scores new users
    quality: list[dict[str, Any]] = field(default_factory=list)  # each campaign's figures on held-out seeds
    match_rate: float | None = None  # the share of the seeds that were found among the users
    left_out: list[str] = field(default_factory=list)  # columns, and values of events, that gave the seeds away
    matching: dict[str, Any] = field(default_factory=dict)  # how many seeds are users, by what, and why others are not
    files: dict[Path, int] = field(default_factory=dict)  # the files that were written, with the rows in each

    @property
    def verdict(self) -> str | None:
        """How good it is, in a sentence."""
        return overall_verdict(self.quality) if self.quality else None

    @property
    def power(self) -> str | None:
        """What lift its control group can detect, in a sentence. Of several, it is the smallest group."""
        groups = [found["holdout"] for found in self.quality if "holdout" in found]
        return min(groups, key=lambda group: group["users"])["verdict"] if groups else None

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
    """The users who most resemble the seeds. `users` has a row for each, or for each of their events.

    Options are as in docs/options.md. The result has the audience as a `table`, the `model`, a `verdict`, each
    campaign's `quality`, the seeds' `match_rate` and `matching`, what was `left_out`, and the `files` written.
    """
    given = merged(config, options)
    path = output_path(output, given.get("platform"))
    if seeds is None and given.get("format") == "tencent2018" and report is None:
        pairs = given.pop("pairs", None)
        model, table = contest.submission(Path(users), pairs, given)
        return Audience(table, model, files=written(table, path))
    if seeds is None or not {"id", "size"} <= given.keys():
        raise AdcastError("lookalike needs --seeds FILE, --id COL and --size N or P%")
    own = {name: given.pop(name) for name in AudienceOptions.model_fields if name in given}
    asked = AudienceOptions.parse(own, "lookalike")
    settings = read_settings(given, models_for_seeds)
    with settings.applied(), collected() as findings:
        users = read_users(users, asked, settings, zone_is_named="timezone" in given)
        return _find_audience(
            users, seeds, asked, settings, findings, path, None if report is None else located(report)
        )


def _find_audience(
    users: Users,
    seeds: Any,
    asked: AudienceOptions,
    settings: Settings,
    findings: list[Finding],
    output: Path | None,
    report: Path | None,
) -> Audience:
    """`findings` grows as the work goes on."""
    if not (asked.remember or users.tables):
        raise AdcastError("remember has no effect without events: only a model of events remembers its users")
    directory = Directory(users.cells, asked.region)
    upload = Upload.of(asked.platform, directory, users.source.name) if asked.platform else None
    listed = find_people(directory, seeds, asked.seed_id, settings.encoding)
    matching = match_report(listed, directory)
    campaigns = campaigns_of(listed, asked.campaign, asked.value)
    if users.distinct.sum() - max(len(campaign.users) for campaign in campaigns) < FEWEST_SEEDS:
        raise AdcastError(f"nearly every user in {users.source.name} is a seed, so there is nobody to find")
    allowed = users.distinct & ~excluded_users(directory, asked.exclude, settings.encoding)
    accounts = directory.accounts_of(listed.all_users)
    if not asked.campaign:  # only someone who asks for campaigns expects one's customers in another's audience
        allowed[accounts["user"].to_numpy()] = False
    dates = seed_dates(listed, asked.seed_date, users, settings)
    cutoffs = None if dates is None else cutoffs_for(dates, listed, users.tables, campaigns, settings.seed)

    study = study_of(users, campaigns, dates, cutoffs, settings.known)
    learned = learn(study, settings, asked.remember)
    size = audience_size(asked.size, int(users.distinct.sum()))
    choices = choose(learned, campaigns, accounts, allowed, size, settings.seed)
    qualities = [{"campaign": one.name} | choice.quality for one, choice in zip(campaigns, choices, strict=True)]
    warn_of_doubts(qualities)

    held = control_group(directory, np.concatenate([one.users for one in choices]), asked.held_share, settings.seed)
    tables = [table_of(learned, choice, asked, held) for choice in choices]
    for found, own in zip(qualities, tables if asked.held_share else (), strict=False):
        found["holdout"] = power_of(own["holdout"].to_numpy(), float(own["score"].to_numpy().mean()))
    table = pl.concat(tables)
    files: dict[Path, int] = {}
    if upload and output:
        paths = campaign_paths(output, [choice.name for choice in choices])
        for choice, own, path in zip(choices, tables, paths, strict=True):
            files |= uploaded(upload, choice.users, own, path)
    else:
        files = written(table, output)
    if report:
        from adcast.report.audience import write_audience

        for number, (found, choice) in enumerate(zip(qualities, choices, strict=True)):
            found["traits"] = traits(study, choice.users) if number < _MOST_WITH_TRAITS else []
        made = {events.name: events.in_words for events in users.tables}
        write_audience(overall_verdict(qualities), qualities, matching, study.left_out, made, findings, report)
    match_rate = matching["matched"] / matching["seeds"]
    model = learned.model.with_findings(findings)
    return Audience(table, Pipeline(model), qualities, match_rate, study.left_out, matching, files)
