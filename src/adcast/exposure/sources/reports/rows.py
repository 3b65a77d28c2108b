"""A file's cells as rows of numbers and categoricals, less its totals and footers.

Columns are named by role. Those of statuses start with STATUS, and the others with OTHER, so that no names clash.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from adcast.core.compute import threads
from adcast.core.schema import find_name
from adcast.data.cells.numbers import CURRENCY
from adcast.data.chunk import Chunk
from adcast.exposure.history import MEASURES
from adcast.exposure.options import ExposureOptions
from adcast.exposure.platforms import TABLE
from adcast.exposure.sources.names import any_of, currency_in
from adcast.exposure.sources.reports.categorical import containing, encoded, rewritten
from adcast.exposure.sources.reports.dates import SECONDS_A_DAY, local_times
from adcast.exposure.sources.reports.layout import ReportLayout
from adcast.exposure.sources.reports.totals import ANY_TOTAL, LABELLED_TOTAL, SUMMING, grand_total

STATUS, OTHER = "status: ", "other: "
AUTOMATED_BID = "automated bidding"  # stands for the strategy where only a bid's own cell says so
# The column of the rows that has the budgets for a lifetime, by the role of the file's column that states them.
LIFETIME_BUDGETS = {
    "budget": "lifetime: budget",
    "campaign_budget": "lifetime: campaign_budget",
    "lifetime_budget": "lifetime_budget",
}
_WHOLE_ACCOUNT = "account"  # the one ad of a report that has a row for each day and no ids
_TEXTS = ("currency", "budget_name", "bid_strategy", "budget_type", "campaign_budget_type", "result_kind")
_UNLIKE_A_DATE = r"[^\w /.,:+|()-]"
_WORDS = r"^\D*\p{L}{4}\D*$"  # in place of an amount, such as "Using campaign budget"
_SAMPLED = 1000  # cells, in which to look for currency signs


def parse_rows(file: Chunk, layout: ReportLayout, options: ExposureOptions, cleaning: Counter[str]) -> pl.DataFrame:
    """Of a file `with_categoricals`. Amounts are as written, in whatever unit. `row` is each one's number there."""
    file = _without_totals(file, layout, cleaning)
    columns = layout.columns
    roles = [role for role in ("impressions", *MEASURES, "results") if role in columns]
    amounts = threads.each(lambda role: _amounts(file, layout, role), roles)
    if (total := grand_total(amounts[roles.index(layout.volume)])) is not None:
        cleaning["totals dropped"] += 1
        kept = np.arange(len(file)) != total
        file, amounts = file.where(kept), [own.filter(kept) for own in amounts]

    texts = {role: columns.cells(file, role) for role in ("ad_id", *layout.levels, *_TEXTS) if role in columns}
    texts |= {STATUS + name: file.frame[name] for name in layout.statuses}
    texts |= {OTHER + name: file.frame[name] for name in layout.others}
    rows = pl.DataFrame(amounts).with_columns(row=file.row_numbers, **texts, **_times(file, layout, options))
    if "ad_id" not in columns:
        rows = rows.with_columns(ad_id=pl.lit(_WHOLE_ACCOUNT, pl.Categorical))
    if (currencies := _currencies(file, layout)) is not None:
        rows = rows.with_columns(currency=currencies)
    rows = _with_settings(rows, file, layout, cleaning)
    return rows.drop("budget_type", "campaign_budget_type", "campaign_budget", strict=False)


def _amounts(file: Chunk, layout: ReportLayout, role: str) -> pl.Series:
    is_signed = role not in ("impressions", "clicks")  # refunds are reported below zero
    return pl.Series(role, layout.columns.written(file, role, is_signed), nan_to_null=True)


def with_categoricals(file: Chunk, layout: ReportLayout) -> Chunk:
    """Each column of text is encoded, and a platform's numbers become the words that they stand for."""
    names = [layout.names[role] for role in ("ad_id", *layout.levels, *_TEXTS) if role in layout.columns]
    names += [*layout.statuses, *layout.others]
    if not file.frame[layout.names["date"]].dtype.is_temporal():
        names.append(layout.names["date"])

    def as_categorical(name: str) -> pl.Series:
        with file.reading(name):
            cells = encoded(file.frame[name])
        words = layout.platform.codes_of(name)
        return rewritten(cells, lambda texts: texts.replace(words)) if words else cells

    return replace(file, frame=file.frame.with_columns(threads.each(as_categorical, dict.fromkeys(names))))


def _without_totals(file: Chunk, layout: ReportLayout, cleaning: Counter[str]) -> Chunk:
    """Those that say so, or have no date; and the rows that a connector marks as deleted."""
    frame, names = file.frame, layout.names
    dates = frame[names["date"]]
    naming = dict.fromkeys(names[role] for role in ("ad_id", *layout.levels) if role in names)
    labels = [name for name in (frame.columns[0], *layout.statuses) if frame.schema[name] == pl.Categorical]
    patterns = dict.fromkeys(labels, ANY_TOTAL) | dict.fromkeys(naming, LABELLED_TOTAL)
    summing = f"{ANY_TOTAL}|{SUMMING}"
    if dates.dtype == pl.Categorical:
        patterns[dates.name] = summing
    marks = threads.each(lambda name: containing(frame[name], patterns[name]), patterns)
    if (is_blank := frame[names[layout.volume]].is_null()).any() and dates.dtype == pl.Categorical:
        marks.append(is_blank & containing(dates, _UNLIKE_A_DATE))  # a footer
    is_undated = dates.is_null()
    marks.append(is_undated & (is_blank | frame[names.get("ad_id", dates.name)].is_null()))
    marks += [is_undated & containing(frame[name], summing) for name in naming if dates.has_nulls()]
    dropped = pl.select(pl.any_horizontal(marks)).to_series()
    cleaning["totals dropped"] += int(dropped.sum())
    if deleted := find_name("_fivetran_deleted", frame.columns):
        is_deleted = containing(encoded(frame[deleted]), "(?i)^(?:true|t|1)$")
        cleaning["rows dropped that the connector marks as deleted"] += int(is_deleted.sum())
        dropped |= is_deleted
    return file.where(~dropped.to_numpy()) if dropped.any() else file


def _times(file: Chunk, layout: ReportLayout, options: ExposureOptions) -> dict[str, pl.Series]:
    """Days since 1970. A row of an hourly report also has its `second` of the day, and `exported` is in seconds."""
    roles = [role for role in ("date", "date_end", "starts", "ends", "exported") if role in layout.columns]
    found = {role: local_times(file, layout.columns, role, options.timezone is not None) for role in roles}
    days, seconds = found.pop("date")
    if days.has_nulls():
        raise file.error(layout.names["date"], days.is_null().arg_true()[0], "the row has no date")
    times = {"day": days} | {role: own["day"] for role, own in found.items()}
    if "exported" in found:
        times["exported"] = times["exported"].cast(pl.Int64) * SECONDS_A_DAY + found["exported"]["second"]
    return times | {"second": seconds} if seconds.max() else times


def _currencies(file: Chunk, layout: ReportLayout) -> pl.Series | pl.Expr | None:
    """As the header of spend says, or else a column of their own, or else the signs in the cells."""
    money = next((layout.names[role] for role in ("spend", "revenue") if role in layout.columns), None)
    if money is None:
        return None
    if code := currency_in(money):
        return pl.lit(code, pl.Categorical)
    if "currency" in layout.columns:
        return rewritten(layout.columns.cells(file, "currency"), _as_codes)
    cells = file.frame[money]
    if (
        cells.dtype != pl.String
        or not pl.concat([cells.head(_SAMPLED), cells.tail(_SAMPLED)]).str.contains(CURRENCY).any()
    ):
        return None
    return rewritten(cells.str.extract(f"({CURRENCY})").cast(pl.Categorical), _as_codes)


def _as_codes(texts: pl.Series) -> pl.Series:
    return texts.replace(TABLE["currency_signs"]).str.to_uppercase()


def _with_settings(rows: pl.DataFrame, file: Chunk, layout: ReportLayout, cleaning: Counter[str]) -> pl.DataFrame:
    """`budget` is for a day. One whose type says that it is for a lifetime goes to a column of LIFETIME_BUDGETS."""
    for role in (role for role in ("bid", *LIFETIME_BUDGETS) if role in layout.columns):
        cells, own = layout.columns.cells(file, role), file
        if cells.dtype == pl.String and cells.cast(pl.Float32, strict=False).count() < cells.count():
            texts = cells.cast(pl.Categorical)
            if role == "bid" and "bid_strategy" not in rows.columns:
                is_automated = containing(texts, r"(?i)^\s*auto|\(auto\)")
                rows = rows.with_columns(bid_strategy=pl.when(is_automated).then(pl.lit(AUTOMATED_BID, pl.Categorical)))
            in_words = containing(texts, _WORDS)
            cleaning[f"{'bids' if role == 'bid' else 'budgets'} left out that are no amount"] += int(in_words.sum())
            own = replace(file, frame=cells.set(in_words, None).to_frame(layout.names[role]))
        amounts = pl.Series(layout.columns.written(own, role))
        rows = rows.with_columns(pl.when(amounts.is_not_nan() & (amounts > 0)).then(amounts).alias(role))
        if f"{role}_type" in rows.columns:
            is_lifetime, is_monthly = (containing(rows[f"{role}_type"], any_of(own)) for own in ("lifetime", "monthly"))
            cleaning["monthly budgets left out"] += int(is_monthly.sum())
            if is_lifetime.any():
                rows = rows.with_columns(pl.when(is_lifetime).then(role).alias(LIFETIME_BUDGETS[role]))
            rows = rows.with_columns(pl.when(~is_lifetime & ~is_monthly).then(role).alias(role))
    return _with_campaigns_budgets(rows, layout) if "campaign_budget" in rows.columns else rows


def _with_campaigns_budgets(rows: pl.DataFrame, layout: ReportLayout) -> pl.DataFrame:
    """An ad set with no budget of its own draws on its campaign's, which goes by the campaign's name."""
    campaign = next((level for level in ("campaign_id", "campaign") if level in layout.levels), None)
    if campaign and "budget_name" not in rows.columns:
        rows = rows.with_columns(budget_name=pl.when(pl.col("budget").is_null()).then(campaign))
    return rows.with_columns(budget=pl.coalesce("budget", "campaign_budget"))
