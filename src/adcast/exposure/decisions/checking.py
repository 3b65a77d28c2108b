"""`check`: the faults of a report's last days, the most money first, each with its likely cause."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from pydantic import Field

from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import AdcastError
from adcast.core.findings import collected
from adcast.core.options import Options
from adcast.data.source import Data
from adcast.exposure.averages import known_mean
from adcast.exposure.decisions.faults import PAST_DAYS, Delivery, tests_for
from adcast.exposure.decisions.newer_reports import as_it_stood, with_newer_report
from adcast.exposure.decisions.portfolio import Forecasts
from adcast.exposure.decisions.wording import about, amount, campaign_levels, counted, date_of, name_of, with_range
from adcast.exposure.history import RANGES, History

_WEEK, _MOST_DAYS = 7, 28
_FEWEST_EARLIER_DAYS = 7
# A fault is listed if enough of the account's spend is at stake: this part of the way from the forecast down to its
# lower bound, and so more in a restless account than in a calm one, within these shares.
_SHARE_OF_RANGE, _LEAST_SHARE, _MOST_SHARE = 0.15, 0.02, 0.07
_WIDER = 1.25  # times the money of its worst part, for a fault to be the whole campaign's or account's
_EDIT = 0.1  # a smaller change of a setting explains nothing
_LOSSES = ("delivery stopped", "budget binds", "delivery fell")  # these explain the same missing spend
_VAGUE = "delivery fell"
_SCHEMA = {
    "fault": pl.String,
    "name": pl.String,
    "level": pl.String,
    "platform": pl.String,
    "campaign": pl.String,
    "ad_id": pl.String,
    "since": pl.Date,
    "days": pl.Int64,
    "money": pl.Float64,
    "share": pl.Float64,
    "measure": pl.String,
    "expected": pl.Float64,
    "actual": pl.Float64,
    "cause": pl.String,
}


_Change = tuple[float, float] | None  # a setting before and after an edit


class Rewindable(Forecasts, Protocol):
    def on(self, history: History) -> Forecasts: ...


class CheckRequest(Options):
    days: int | None = Field(None, ge=1, le=_MOST_DAYS)


class Checked(NamedTuple):
    verdict: str
    faults: pl.DataFrame
    totals: dict[str, Any]  # the judged days' dates, and their spend or volume beside what was foretold
    series: list[pl.DataFrame]  # for each fault: date, actual and expected, of the measure that shows it
    whole: pl.DataFrame | None  # the same of the account's total, if it has one

    def as_json(self) -> dict[str, Any]:
        faults = self.faults.with_columns(pl.col("since").cast(pl.String)).to_dicts()
        return {"verdict": self.verdict, "faults": faults, "totals": self.totals}


class _Fault(NamedTuple):
    kind: str
    measure: str
    level: str
    ads: Indices
    money: float
    share: float
    first: int  # among the judged days
    stop: int
    expected: float
    actual: float


def check(model: Rewindable, asked: CheckRequest, report: Data, reading: dict[str, Any]) -> Checked:
    history = model.history
    if not history.is_report:
        raise AdcastError("check judges daily reports, and this model is of a log of impressions")
    days = asked.days or _WEEK
    if report is not None:
        history = with_newer_report(history, report, model.record.get("reading", {}) | reading)
        unseen = history.days - max(model.history.days, _first_known(history, model.history.days))
        days = asked.days or min(unseen, _MOST_DAYS)
    elif reading:
        raise AdcastError(f"option {next(iter(reading))} has no effect: it is for reading a newer report")
    if (origin := history.days - days) < _FEWEST_EARLIER_DAYS:
        raise AdcastError(
            f"to judge {counted(days, 'day')}, the history needs {_FEWEST_EARLIER_DAYS} before them, and it has "
            f"{history.days} in all"
        )
    account = _Account(history, origin, model.on(as_it_stood(history, origin)))
    faults = sorted(
        _widest(account.faults()), key=lambda fault: -(fault.share if history.has_currencies else fault.money)
    )
    rows = [account.described(fault) for fault in faults]
    table, totals = pl.DataFrame(rows, _SCHEMA), account.totals()
    series = [account.series(fault.ads, fault) for fault in faults]
    whole = account.series(np.arange(len(history.pools))) if "actual" in totals else None
    return Checked(_verdict(table, totals), table, totals, series, whole)


def _first_known(history: History, start: int) -> int:
    """A newer report may begin some days after the model's own ended."""
    return start + int(np.isfinite(history.daily["exposure"][:, start:]).any(axis=0).argmax())


@dataclass
class _Account:
    """The days from `origin` on are judged, against the forecast of a model that has only the `earlier` ones."""

    history: History
    origin: int
    earlier: Forecasts

    @property
    def has_spend(self) -> bool:
        return "spend" in self.history.daily

    @property
    def column(self) -> str:
        """That of a forecast which stands for money."""
        return "spend" if self.has_spend else "expected"

    @cached_property
    def daily(self) -> dict[str, Array]:
        """(ads, days). A shared budget is divided among its ads, so that sums of them count it once."""
        history = self.history
        daily = {name: history.daily[name] for name in history.measures}
        daily["money"] = history.daily["spend" if self.has_spend else "exposure"]
        if history.volume == "impressions":
            daily["impressions"] = np.where(history.has_volume[:, None], history.daily["exposure"], np.nan)
        if "budget" in history.daily:
            groups = history.budget_groups
            runs = np.nansum(daily["money"][:, max(self.origin - _WEEK, 0) :], axis=1) > 0
            daily["budget"] = (
                history.daily["budget"] * (runs / np.maximum(np.bincount(groups, runs), 1)[groups])[:, None]
            )
        return daily

    @cached_property
    def forecast(self) -> pl.DataFrame | None:
        if not self.earlier.history.ads.frame["live"].any():
            return None
        with collected(silently=True):  # its findings are of days gone by
            planned = self.earlier.planned(None, self.history.days - self.origin)
            rows = self.earlier.rows(planned)
        return rows.filter(np.isfinite(self.daily["money"][rows["ad"].to_numpy(), rows["day"].to_numpy()]))

    @cached_property
    def foretold(self) -> Doubles:
        """(2, ads, judged days): the mean and the lower bound. Nothing is due of an ad after its scheduled end."""
        found = np.zeros((2, len(self.history.pools), self.history.days - self.origin))
        if (rows := self.forecast) is not None:
            amounts = rows.select(self.column, RANGES[self.column][0]).cast(pl.Float64).fill_null(0).to_numpy()
            found[:, rows["ad"].to_numpy(), rows["day"].to_numpy() - self.origin] = amounts.T
        ads = self.history.ads.frame
        ends = ads["off"].str.extract(r"^it ended on (\S+)").str.to_date()
        ends = ends.fill_null(ads["end_date"]) if "end_date" in ads.columns else ends
        last_days = ends.cast(pl.Float64).fill_null(np.inf).to_numpy() - self.history.first_day
        return found * (np.arange(self.origin, self.history.days) <= last_days[:, None])

    @cached_property
    def levels(self) -> dict[str, Indices]:
        """For each level, narrowest first, a number for each ad. One that groups no more than the last is left out."""
        history = self.history
        ads = history.ads.frame.with_columns(pool=history.pools)
        groups = {"ad": np.arange(len(ads))}
        if campaign := campaign_levels(history):
            key = pl.struct("pool", *campaign, pl.when(pl.col(campaign[-1]).is_null()).then("ad_id"))
            campaigns = ads.select(key.rank("dense") - 1).to_series().to_numpy().astype(np.int64)
            groups = {"campaign": campaigns} if campaigns.max() + 1 == len(ads) else groups | {"campaign": campaigns}
        return groups | {"account": history.pools}

    @cached_property
    def currencies(self) -> Indices:
        """A number for each ad, the same for those whose money can be added."""
        ads = self.history.ads.frame
        if not self.history.has_currencies:
            return np.zeros(len(ads), np.int64)
        return ads["currency"].rank("dense").fill_null(0).to_numpy().astype(np.int64)

    @np.errstate(invalid="ignore", divide="ignore")
    def faults(self) -> list[_Fault]:
        """Narrowest level first. A share is of its currency's spend: as foretold, or if less, as without the fault."""
        whole, low = (np.bincount(self.currencies, own.sum(axis=1)) for own in self.foretold)
        least = (_SHARE_OF_RANGE * (1 - low / whole)).clip(_LEAST_SHARE, _MOST_SHARE)
        spent = np.bincount(self.currencies, np.nansum(self.daily["money"][:, self.origin :], axis=1))
        found = []
        for level, groups in self.levels.items():
            delivery = self._delivery(groups)
            currencies = np.zeros(groups.max() + 1, np.int64)
            currencies[groups] = self.currencies
            for (kind, measure), test in tests_for(set(self.daily), level == "account").items():
                seen = test(delivery)
                unbroken = spent[currencies] + seen.money * (kind in _LOSSES)
                shares = np.nan_to_num(seen.money / np.fmin(whole[currencies], unbroken), posinf=0)
                for unit in np.flatnonzero(shares >= least[currencies]):
                    money, first, stop, expected, actual = (own[unit].item() for own in seen)
                    ads = np.flatnonzero(groups == unit)
                    fault = _Fault(
                        kind, measure, level, ads, money, min(shares[unit].item(), 1), first, stop, expected, actual
                    )
                    found += [] if self._is_made_up(fault) else [fault]
        return found

    def _delivery(self, groups: Indices) -> Delivery:
        """Of each group of ads. A day is NaN before the history, and where no ad's is known."""
        start, past, judged = self.origin - PAST_DAYS, {}, {}
        for name, values in self.daily.items():
            own = np.pad(values[:, max(start, 0) :], ((0, 0), (max(-start, 0), 0)), constant_values=np.nan)
            sums = np.where(_sums(np.isfinite(own), groups) > 0, _sums(own, groups), np.nan)
            past[name], judged[name] = sums[:, :PAST_DAYS][:, ::-1], sums[:, PAST_DAYS:]
        return Delivery(past, judged, _sums(self.foretold[0], groups), _sums(self.foretold[1], groups))

    def _is_made_up(self, fault: _Fault) -> bool:
        """Whether the other ads of its campaign spent what an ad lost, as they do when ads take turns."""
        if fault.level != "ad" or fault.kind not in _LOSSES or "campaign" not in self.levels:
            return False
        ads = self.levels["campaign"] == self.levels["campaign"][fault.ads[0]]
        spent = np.nansum(self.daily["money"][ads, self.origin + fault.first : self.origin + fault.stop])
        return bool(abs(self.foretold[0][ads, fault.first : fault.stop].sum() - spent) < fault.money / 2)

    def described(self, fault: _Fault) -> dict[str, Any]:
        history = self.history
        ads = history.ads.frame[fault.ads]
        shared = {
            name: ads[name][0]
            for name in ("platform", "campaign", "ad_id")
            if name in ads and ads[name].n_unique() == 1
        }
        name = ads.select(name_of(history, ads)).item()
        if fault.level == "account":
            owners = [ads[level][0] for level in ("platform", "account", "account_id") if level in history.levels]
            name = " / ".join(["all ads", *filter(None, owners[:2])])
        measure = fault.measure if fault.measure != "money" else "spend" if self.has_spend else history.volume
        per = 1000 if fault.kind == "price jumped" and measure == "impressions" else 1
        return shared | {
            "fault": fault.kind,
            "name": name,
            "level": fault.level,
            "since": date_of(history, self.origin + fault.first),
            "days": fault.stop - fault.first,
            "money": fault.money if self.has_spend else None,
            "share": fault.share,
            "measure": {"clicks": "cpc", "impressions": "cpm"}[measure] if fault.kind == "price jumped" else measure,
            "expected": per * fault.expected,
            "actual": per * fault.actual,
            "cause": self._cause(fault, ads),
        }

    def _cause(self, fault: _Fault, ads: pl.DataFrame) -> str:
        bid, budget = (self._edit(fault, name) for name in ("bid", "budget"))
        if fault.kind == "tracking broke":
            cause = _why_untracked(fault)
        elif fault.kind == "price jumped":
            rise = f"each {fault.measure.removesuffix('s')} cost {fault.actual / fault.expected - 1:.0%} more"
            cause = f"{rise} than lately: {self._why_dearer(fault, bid, budget)}"
        elif fault.kind == "budget binds":
            cause = _why_held(fault, budget)
        else:
            cause = self._why_less(fault, ads, bid, budget)
        end = self.origin + fault.stop
        return cause + (f"; it was over by {date_of(self.history, end)}" if end < self.history.days else "")

    def _why_less(self, fault: _Fault, ads: pl.DataFrame, bid: _Change, budget: _Change) -> str:
        states = ads.filter(self.foretold[0][fault.ads].any(axis=1))["off"].unique()
        if len(states) == 1 and (states[0] or "").startswith("its "):  # such as "its status is Paused"
            return str(states[0])
        for name, edit in (("bid", bid), ("daily budget", budget)):
            if edit and edit[1] < edit[0]:
                return f"its {name} was cut from {amount(edit[0])} to {amount(edit[1])}"
        if fault.kind == "delivery fell":
            why = "demand fell, or some of its ads or keywords are no longer shown"
            return f"it got {1 - fault.actual / fault.expected:.0%} less than was foretold: {why}"
        if fault.level == "account":
            return "all ads stopped at once: check the payment method, the account's spending limit, and the export"
        return "it was paused, disapproved or out of funds"

    @np.errstate(invalid="ignore", divide="ignore")
    def _why_dearer(self, fault: _Fault, bid: _Change, budget: _Change) -> str:
        for name, edit in (("bid", bid), ("daily budget", budget)):
            if edit and edit[1] > edit[0]:
                return f"its {name} was raised from {amount(edit[0])} to {amount(edit[1])}"
        if fault.measure == "clicks" and "impressions" in self.daily:
            spans = (
                slice(max(self.origin - _WEEK, 0), self.origin),
                slice(self.origin + fault.first, self.origin + fault.stop),
            )
            before, after = (
                np.nansum(self.daily["clicks"][fault.ads, days]) / np.nansum(self.daily["impressions"][fault.ads, days])
                for days in spans
            )
            if (before / after) ** 2 > fault.actual / fault.expected:  # it explains over half of the rise
                return f"its click-through rate fell from {before:.2%} to {after:.2%}, as with a worn or changed ad"
        return "more competition in its auctions, or a change of its bid strategy"

    def _edit(self, fault: _Fault, setting: str) -> _Change:
        """A setting before the judged days and at the fault's end, if it changed: all its budgets, or its mean bid."""
        if setting not in self.history.daily:
            return None
        source = self.daily if setting == "budget" else self.history.daily
        both = source[setting][fault.ads][:, [self.origin - 1, self.origin + fault.stop - 1]].astype(np.float64)
        if not len(both := both[np.isfinite(both).all(axis=1)]):
            return None
        old, new = (float(f"{value:.6g}") for value in (both.sum(axis=0) if setting == "budget" else both.mean(axis=0)))
        return (old, new) if abs(new - old) > _EDIT * old else None

    @np.errstate(invalid="ignore", divide="ignore")
    def series(self, ads: Indices, fault: _Fault | None = None) -> pl.DataFrame:
        """Four weeks before the judged days, and those."""
        days = np.arange(max(self.origin - 4 * _WEEK, 0), self.history.days)

        def summed(name: str) -> Doubles:
            own = self.daily[name][np.ix_(ads, days)].astype(np.float64)
            return np.where(np.isnan(own).all(axis=0), np.nan, np.nansum(own, axis=0))

        actual, expected = summed(fault.measure if fault else "money"), np.full(len(days), np.nan)
        judged = expected[self.origin - days[0] :]
        if fault and fault.kind == "price jumped":
            per = 1000 if fault.measure == "impressions" else 1
            actual, judged[:] = per * summed("spend") / np.where(actual > 0, actual, np.nan), per * fault.expected
        elif fault and fault.kind == "tracking broke":
            judged[:] = fault.expected / (fault.stop - fault.first)
        else:
            judged[:] = self.foretold[0][ads].sum(axis=0)
        dates = (days + self.history.first_day).astype("datetime64[D]")
        return pl.DataFrame({"date": dates, "actual": actual, "expected": expected}, nan_to_null=True)

    def totals(self) -> dict[str, Any]:
        """Of the ads that were running before the judged days. Money in several currencies has no total."""
        history = self.history
        found: dict[str, Any] = {
            "from": str(date_of(history, self.origin)),
            "to": str(date_of(history, history.days - 1)),
        }
        found["measure"] = "spend" if self.has_spend else history.volume
        rows = self.forecast
        if rows is None or not rows[self.column].count() or (self.has_spend and history.has_currencies):
            return found
        total = self.earlier.added_up(rows, ()).row(0, named=True)
        ads, days = rows["ad"].unique().to_numpy(), history.days - self.origin
        before = known_mean(
            self.daily["money"][ads, max(self.origin - _WEEK, 0) : self.origin].astype(np.float64), axis=1
        )
        low, high = RANGES[self.column]
        return found | {
            "actual": float(np.nansum(self.daily["money"][ads, self.origin :], dtype=np.float64)),
            "expected": total[self.column],
            "low": total[low],
            "high": total[high],
            "week_before": float(np.nansum(before) * days),
        }


def _why_untracked(fault: _Fault) -> str:
    if fault.measure == "revenue":
        return "its ads ran on, but their revenue is missing: the tag may no longer send the value of an order"
    where = "its landing page and its conversion goal"
    if fault.level == "account":
        where = "the site's tag, the consent banner and the checkout"
    return f"its ads ran on, but had {about(fault.actual)} of about {about(fault.expected)} conversions: check {where}"


def _why_held(fault: _Fault, budget: _Change) -> str:
    level = about(fault.actual / (fault.stop - fault.first))
    if budget and budget[1] < budget[0]:
        return f"its daily budget was cut from {amount(budget[0])} to {amount(budget[1])}, and it spends all of that"
    if fault.actual > fault.expected:
        return f"demand has grown to meet its budget, which holds it at {level} a day; a higher one would buy more"
    return f"it is held at {level} a day: its budget or a spending limit may have been lowered"


def _sums(values: Array, groups: Indices) -> Doubles:
    """Of the rows of each group, leaving out NaN."""
    order = np.argsort(groups, kind="stable")
    firsts = np.searchsorted(groups[order], np.arange(groups.max() + 1))
    return np.add.reduceat(np.nan_to_num(values[order].astype(np.float64)), firsts)


def _widest(faults: list[_Fault]) -> list[_Fault]:
    """One row for each fault, at the level that it belongs to. They come narrowest first."""

    def family(fault: _Fault) -> str:
        return _LOSSES[0] if fault.kind in _LOSSES else fault.kind

    kept: list[_Fault] = []
    for fault in faults:
        ads = set(fault.ads.tolist())
        parts = [own for own in kept if family(own) == family(fault) and own.ads[0] in ads]
        plainer = [own for own in parts if own.kind != _VAGUE]
        if fault.kind == _VAGUE and plainer:  # it stands beside those, and only if they leave most of it unexplained
            kept += [fault] * (fault.money > 2 * sum(own.money for own in parts))
            continue
        rivals = [own.money for own in (parts if fault.kind == _VAGUE else plainer)]
        explained = max(rivals, default=0) if all(own.kind == fault.kind for own in plainer) else sum(rivals)
        if fault.money > _WIDER * explained:
            kept = [own for own in kept if not any(own is part for part in parts)] + [fault]
    return kept


def _verdict(faults: pl.DataFrame, totals: dict[str, Any]) -> str:
    span = f"from {totals['from']} to {totals['to']}" if totals["from"] != totals["to"] else f"on {totals['to']}"
    outcome = ""
    if "actual" in totals:
        outcome = (
            f"; the ads that were already running had {about(totals['actual'])} of {totals['measure']}, against a "
            f"forecast of {with_range(totals, 'expected')} and {about(totals['week_before'])} at the week before's pace"
        )
    if faults.is_empty():
        return f"Nothing looks broken {span}{outcome}."
    worst = faults.row(0, named=True)
    stake = f"{worst['share']:.0%} of the {totals['measure']}" if worst["money"] is None else about(worst["money"])
    found = f"One fault {span}" if len(faults) == 1 else f"{len(faults):,} faults {span}, the worst"
    return f"{found}: {worst['fault']} for {worst['name']}, with {stake} at stake{outcome}."
