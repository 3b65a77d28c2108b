"""A plan for the whole account: every live ad as it stands, with some campaigns or ads edited, beside today's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import polars as pl

from adcast.core.errors import AdcastError, listing
from adcast.core.findings import collected, warn
from adcast.exposure.decisions.portfolio import MOST_PLAN_DAYS, Forecasts
from adcast.exposure.decisions.wording import campaign_levels
from adcast.exposure.history import RANGES

Edit = Mapping[str, Any]  # a plan, as `forecast` takes it, for one ad or one campaign; `new` adds an ad
Level = Literal["campaign", "ad"]

_OF_A_CAMPAIGN = ("bid", "budget", "status")


class _Account(Forecasts, Protocol):
    def ads(self) -> pl.DataFrame: ...
    def target(self, goal: float, plans: Any, days: int | None, of: str, *, month: str | None) -> dict[str, Any]: ...


@dataclass(frozen=True)
class AccountPlan:
    model: _Account
    plans: list[dict[str, Any]]  # one for each ad that is live or edited
    rows: pl.DataFrame  # their forecasts, and those of the ads that are yet to be created
    today: pl.DataFrame  # the same with no edits

    @classmethod
    def of(cls, model: _Account, edits: Sequence[Edit], days: int | None, month: str | None) -> "AccountPlan":
        """A later edit wins over an earlier one, setting by setting, and a setting of None goes back to today's.

        Edits outlive the model that they were made for. One of an ad or a campaign that has gone is set aside.
        """
        with collected(silently=bool(edits)):  # the plan's own warnings are the ones that count
            today = model.forecast_rows(None, days, month=month, most=MOST_PLAN_DAYS)
        by_ad = {ad: {"ad_id": ad} for ad in today.filter(future=False)["ad_id"].unique(maintain_order=True)}
        known = {*model.history.ads.frame["ad_id"], *(edit.get("ad_id") for edit in edits if edit.get("new"))}
        gone = {}
        for edit in edits:
            for plan in _for_each_ad(edit, model):
                if plan["ad_id"] in known:
                    by_ad[plan["ad_id"]] = by_ad.get(plan["ad_id"], {}) | plan
                else:
                    gone[plan["ad_id"]] = plan
        if gone:
            warn(f"the reports have no {listing(gone, 3)}, so the changes to those are left out")
        plans = _stated(by_ad.values())
        if not edits:
            return cls(model, plans, today, today)
        rows = model.forecast_rows(plans, days, month=month, most=MOST_PLAN_DAYS)
        return cls(model, plans, pl.concat([rows, today.filter("future")], how="diagonal_relaxed"), today)

    def reaching(self, goal: float, of: str | None, days: int | None, month: str | None) -> dict[str, Any]:
        """As `target`, for a goal that counts the ads that are yet to be created, which no setting moves."""
        of = of or self.model.history.volume
        column = "expected" if of == self.model.history.volume else of
        future = float(self.rows.filter("future")[column].sum()) if column in self.rows.columns else 0
        if goal <= future:
            raise AdcastError(f"campaigns that are yet to be created are expected to bring {future:,.0f} {of} alone")
        result = self.model.target(goal - future, self.plans, days, of, month=month)
        lead = (
            f"The target of {goal:,.0f} leaves {goal - future:,.0f} to the campaigns in the table. " if future else ""
        )
        return {"verdict": lead + result["verdict"], "reached": result["reached"], "edits": _stated(result["plans"])}

    def lines(self, level: Level, find: str = "") -> pl.DataFrame:
        """A row for each campaign or ad that has `find` in a name, live ones first and then the largest.

        `key` names it in an edit. Each setting and measure is the plan's, and has today's beside it, as `bid_now`.
        `terms` are an ad's other settings, and `notes` say what the line's forecast assumes.
        """
        ads, levels = self._ads(), self.model.history.levels
        keys = campaign_levels(self.model.history) if level == "campaign" else []
        names = [name for name in keys or (*levels, "ad_id") if name in ("ad_id", *levels)]
        # A campaign with no name is a line for each of its ads.
        alone = pl.lit(True) if not keys else pl.all_horizontal(pl.col(r"^campaign(_id)?$").is_null())
        groups = ads.with_columns(alone=pl.when(alone).then("ad_id")).group_by(*keys, "alone", maintain_order=True)
        readable = [name for name in names if not name.endswith("_id") and name not in ("platform", "account")]
        ids = [name for name in names if name.endswith("_id")]
        texts = pl.concat_str("ad_id", *levels, separator="\n", ignore_nulls=True).str.to_lowercase()
        lines = groups.agg(
            *(setting for side in ("", "_now") for setting in _settings(side)),
            *(_sum(name + side) for name in self._measures for side in ("", "_now")),
            *(pl.first(name) for name in ("currency", "off", "is_new", "terms") if name in ads.columns),
            name=pl.coalesce(*self._own_name(keys, readable), *reversed(ids), "ad_id").first(),
            within=pl.concat_str(
                pl.lit(None, pl.String), *self._above(keys), separator=", ", ignore_nulls=True
            ).first(),
            ads=pl.len(),
            notes=pl.col("note").filter("live").str.split("; ").explode().drop_nulls().unique(maintain_order=True),
            is_found=texts.str.contains(find.lower(), literal=True).any(),
        )
        lines = (
            lines.with_columns(key=pl.struct(*keys, ad_id="alone")).filter("is_found").drop(*keys, "alone", "is_found")
        )
        return lines.sort("live_now", "expected_now", descending=True, nulls_last=True, maintain_order=True)

    def as_a_file(self) -> pl.DataFrame:
        """A row for each ad of the plan, with its exact settings, and totals under headers that explain themselves."""
        history = self.model.history
        with collected(silently=True):
            totals = self.model.added_up(self.rows, "ad")
        first, last = self.rows["date"].min(), self.rows["date"].max()
        amounts = {}
        for name in self._measures:
            title = f"{history.volume if name == 'expected' else name} from {first!s} to {last!s}"
            meanings = ("expected", "less 1 time in 10", "more 1 time in 10")
            for column, meaning in zip((name, *RANGES[name]), meanings, strict=True):
                amounts[f"{title} ({meaning})"] = pl.col(column).round(2)
        levers = ["bid", "budget"] if history.has_bids else ["budget"]
        settings = self._ads().select(
            "ad_id",
            *history.levels,
            pl.when("live").then(pl.lit("on")).otherwise(pl.lit("off")).alias("status"),
            *levers,
            *(pl.col(f"{name}_now").alias(f"{name} until now") for name in levers),
        )
        totals = totals.select("ad_id", *["currency"] * ("currency" in totals.columns), **amounts)
        table = settings.join(totals, on="ad_id", how="right", maintain_order="right")
        return table.select("ad_id", *(cells.name for cells in table.drop("ad_id") if cells.count()))

    @property
    def _measures(self) -> list[str]:
        return [name for name in RANGES if name in self.rows.columns]

    @property
    def _terms(self) -> list[str]:
        """An ad's settings beside its bid and its budget."""
        history = self.model.history
        return [*history.attributes, *(("periods", "targeting") if history.versions else ())]

    def _own_name(self, keys: list[str], readable: list[str]) -> list[str]:
        own = ["campaign"] if keys else [self.model.history.name_level]
        return [name for name in own if name in readable]

    def _above(self, keys: list[str]) -> list[str]:
        """The levels that say where a line belongs."""
        history = self.model.history
        above = ("platform", "account") if keys else ("platform", "account", "campaign", "ad_group")
        return [name for name in above if name in history.levels and name != history.name_level]

    def _ads(self) -> pl.DataFrame:
        """Every ad of the history or of the plan, with its settings and totals."""
        history = self.model.history
        groups = history.ads.frame.select("ad_id", budget_group=history.budget_groups)
        listed = self.model.ads().join(groups, on="ad_id", maintain_order="left")
        about = [name for name in (*history.levels, "currency", "off") if name in listed.columns]
        now = listed.select("ad_id", "budget_group", *about, pl.col("live", "bid", "budget").name.suffix("_now"))

        def totals(rows: pl.DataFrame, side: str, *more: pl.Expr) -> pl.DataFrame:
            sums = (_sum(name).alias(name + side) for name in self._measures)
            return rows.filter(future=False).group_by("ad_id", maintain_order=True).agg(*sums, *more)

        amounts = pl.col("bid", "budget").first().cast(pl.Float64).fill_nan(None).round_sig_figs(7)
        terms = [pl.struct(self._terms).first().alias("terms")] if self._terms else []
        planned = totals(
            self.rows,
            "",
            pl.first("live"),
            pl.col("note").cast(pl.String).str.join("; ").replace("", None),
            amounts,
            *terms,
        )
        ads = now.join(planned, on="ad_id", how="full", coalesce=True, maintain_order="left_right")
        ads = ads.join(totals(self.today, "_now"), on="ad_id", how="left", maintain_order="left")
        kept = (pl.coalesce(name, f"{name}_now") for name in ("live", "bid", "budget"))
        new_groups = pl.col("budget_group").fill_null(-1 - pl.int_range(pl.len()))
        return ads.with_columns(
            *kept, new_groups, pl.col("live_now").fill_null(False), is_new=pl.col("live_now").is_null()
        )


def _for_each_ad(edit: Edit, model: _Account) -> list[dict[str, Any]]:
    """A campaign's budget is divided among its ads, as in any plan."""
    if edit.get("ad_id") is not None:
        return [{name: value for name, value in edit.items() if name != "new"}]
    [given] = _stated([edit])
    with collected(silently=True):
        ads = model.planned([given], 1)
    settings = {name: edit[name] for name in _OF_A_CAMPAIGN if name in edit}
    amounts = ads.select("ad_id", *(name for name in ("bid", "budget") if name in given))
    return [settings | own for own in amounts.to_dicts()]


def _stated(plans: Iterable[Edit]) -> list[dict[str, Any]]:
    return [{name: value for name, value in plan.items() if value is not None} for plan in plans]


def _sum(name: str) -> pl.Expr:
    """Unknown if no part is known."""
    return pl.when(pl.col(name).count() > 0).then(pl.sum(name)).alias(name)


def _settings(side: str) -> list[pl.Expr]:
    """Of a line's live ads, or of all if none is: the bid if they have one, and their budgets if each has one."""
    counts = pl.col(f"live{side}") | ~pl.col(f"live{side}").any()
    bids = pl.col(f"bid{side}").filter(counts)
    budgets = pl.col(f"budget{side}").filter(counts).filter(pl.col("budget_group").filter(counts).is_first_distinct())
    return [
        pl.col(f"live{side}").any(),
        pl.when(bids.n_unique() == 1).then(bids.first()),
        pl.when(budgets.null_count() == 0).then(budgets.sum().round_sig_figs(7)),
    ]
