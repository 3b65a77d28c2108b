"""A reading checked against itself: the units of its amounts, and whether its measures can be what they are called.

What is plain is put right and said. What could be either stops the fit, and names the flag that settles it.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note
from adcast.exposure.history import MONEY
from adcast.exposure.sources.names import PER_DOLLAR, UNITS, any_of, bare, unit_in
from adcast.exposure.sources.reports.categorical import containing
from adcast.exposure.sources.reports.layout import ReportLayout
from adcast.exposure.sources.reports.rows import LIFETIME_BUDGETS

_IN_WORDS = {"whole": "whole units", "cents": "cents", "micros": "millionths"}
# In dollars, for a thousand impressions or ten clicks. No account pays outside these.
_LEAST_PRICE, _MOST_PRICE = 0.005, 10_000
_MOST_IN_ANY_CURRENCY = 2e7  # 800 dollars, in dong
_MOST_IN_USUAL_CURRENCIES = 2e5
_CLICKS_FOR_A_PRICE = 10
_RECENT_DAYS = 14  # a budget is set against these, since it is often that of the day of export
_SPENT_OF_CENTS = (0.007, 0.016)  # the share of a budget in cents that seems spent when all of it is
_PLAINLY_OVERSPENT = 5  # times a budget
_BEYOND_ANY_RATIO = 5000  # of revenue to spend, or of a bid to a price; a million is far past it
_MOST_CONVERSIONS_A_CLICK = 1.2
_MOST_RESULTS_A_CLICK = 0.5  # more, and the results are clicks, views or reach
_FEWEST_TO_JUDGE = 100  # impressions or clicks


def checked(
    rows: pl.DataFrame, layout: ReportLayout, title: str, given: dict[str, str], named: set[str], currency: str | None
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The rows with their amounts in whole units; and the unit in which each was written.

    `given` are the user's units by role, and `named` the roles whose columns the user chose, which are not doubted.
    """
    check = _Check(rows, layout, title, given, currency)
    if not {"clicks", "impressions"} & named:
        check.clicks_against_impressions()
    for role in (role for role in MONEY if role in rows.columns):
        check.convert(role)
    check.convert_lifetime_budgets()
    rows = check.rows
    if "conversions" in rows.columns and "conversions" not in named and check.conversions_are_no_count():
        rows = rows.drop("conversions")
    return rows, check.units


def with_results_as_conversions(rows: pl.DataFrame, layout: ReportLayout, cleaning: Counter[str]) -> pl.DataFrame:
    """Meta's results are conversions only for a campaign that aims at those. For the others they are unknown."""
    if "results" not in rows.columns:
        return rows
    if "result_kind" in rows.columns:
        counts = pl.lit(containing(rows["result_kind"], any_of("conversion")))
    elif "clicks" in rows.columns:
        counts = (pl.sum("results") <= _MOST_RESULTS_A_CLICK * pl.sum("clicks")).over("ad_id")
    else:
        counts = pl.lit(False)
    rows = rows.with_columns(conversions=pl.when(counts).then("results"))
    others = rows.filter(pl.col("conversions").is_null(), pl.col("results") > 0)["ad_id"].n_unique()
    cleaning[f"ads whose {quoted(layout.names['results'])} are not known to be conversions, and are left out"] += others
    return rows.drop("results", "result_kind", strict=False)


@dataclass
class _Check:
    rows: pl.DataFrame
    layout: ReportLayout
    title: str
    given: dict[str, str]
    currency: str | None  # of rows that state none
    units: dict[str, str] = field(default_factory=dict)

    def clicks_against_impressions(self) -> None:
        clicks, impressions = self._sums("clicks", "impressions")
        if impressions and clicks > max(impressions, _FEWEST_TO_JUDGE):
            first = self.rows.filter(pl.col("clicks") > pl.col("impressions"))["row"][0]
            raise AdcastError(
                f"{self.title} has more clicks in {self._header('clicks')} than impressions in "
                f"{self._header('impressions')}, first in row {first}; if they are other things, name the right "
                "columns with --impressions and --clicks, or leave one out with --ignore"
            )

    def conversions_are_no_count(self) -> bool:
        """Views also bring conversions, so whole numbers may pass the clicks. So many with fractions are money."""
        conversions, clicks = self._sums("conversions", "clicks")
        passes_clicks = clicks >= _FEWEST_TO_JUDGE and conversions > _MOST_CONVERSIONS_A_CLICK * clicks
        if not passes_clicks or self._is_whole("conversions"):
            return False
        header = self._header("conversions")
        note(
            f"{self.title}: {header} has fractions and is {conversions / clicks:.1f} times the clicks, so it is no "
            f"count of conversions, and is left out; if it is their value, give --revenue {header}"
        )
        return True

    def convert(self, role: str) -> None:
        """Spend comes first, since the others are set against it."""
        name = self.layout.names[role]
        stated = unit_in(name) or self.layout.platform.unit_of(name) or "whole"
        judge = {"spend": self._of_spend, "budget": self._of_budget}.get(role)
        unit = self.given.get(role) or (judge(stated) if judge else self._of_other(role, stated))
        self.units[role] = unit
        if unit != "whole":
            self.rows = self.rows.with_columns(pl.col(role) / UNITS[unit])
        if role not in self.given and (unit != stated or unit != (unit_in(name) or "whole")):
            why = (
                f"as {self.layout.platform.name} writes it"
                if unit == stated
                else "by its size beside the other columns"
            )
            note(f"{self.title}: {quoted(name)} is in {_IN_WORDS[unit]}, {why}; --unit {role}=UNIT says otherwise")

    def convert_lifetime_budgets(self) -> None:
        """They are in the unit that their header or platform states, unless ads have spent far more than that."""
        for role, column in LIFETIME_BUDGETS.items():
            if not {column, "spend"} <= {*self.rows.columns}:
                continue
            name = self.layout.names[role]
            unit = unit_in(name) or self.layout.platform.unit_of(name) or "whole"
            ads = self.rows.group_by("ad_id").agg(used=pl.sum("spend") / pl.max(column) * UNITS[unit])
            if (ads.select(pl.median("used")).item() or 0) > _PLAINLY_OVERSPENT or not self._is_whole(column):
                unit = "whole"
            if self.rows.get_column("budget", default=pl.Series()).count() and role != "lifetime_budget":
                unit = self.units["budget"]  # the daily ones in the same column have shown it
            self.rows = self.rows.with_columns(pl.col(column) / UNITS[self.given.get("budget", unit)])

    def _of_spend(self, stated: str) -> str:
        price, per_dollar = self._price(), self._per_dollar
        if price is None:
            return "micros" if stated == "whole" and self._spent_of_budgets(0.5) > _BEYOND_ANY_RATIO else stated
        if stated != "whole":
            return stated if price / UNITS[stated] >= _LEAST_PRICE else "whole"
        if price <= (_MOST_PRICE * per_dollar if per_dollar else _MOST_IN_USUAL_CURRENCIES):
            return "whole"
        is_in_whole_cents = (self.rows["spend"] % 10_000 == 0).all()
        if per_dollar or is_in_whole_cents or price > _MOST_IN_ANY_CURRENCY:
            return "micros"
        if self._spent_of_budgets(0.5) > _BEYOND_ANY_RATIO:
            return "micros"
        raise AdcastError(
            f"{self.title}: by {self._header('spend')}, a thousand impressions cost about {price:,.0f}, which could be "
            "millionths or a currency of small units; say which with --unit spend=micros, or with --currency CODE"
        )

    def _of_budget(self, stated: str) -> str:
        if not self._is_whole("budget") or (stated == "cents" and (self._per_dollar or 1) >= 100 and self._is_uncut()):
            return "whole"
        if not (usual := self._spent_of_budgets(0.5)):
            return stated
        if stated != "whole":
            # The last days may be a peak, which had higher budgets than those of the day of export.
            most = _PLAINLY_OVERSPENT / UNITS[stated]
            return stated if self._spent_of_budgets(0.25) < most or self._usually_spent() < most else "whole"
        if self._spent_of_budgets(1) < 1 / _BEYOND_ANY_RATIO and (self.rows["budget"] % 10_000 == 0).all():
            return "micros"
        least, most = _SPENT_OF_CENTS
        if (
            1 / most < self._spent_of_budgets(0.25)
            and self._spent_of_budgets(0.75) < 1 / least
            and "spend" not in self.given
        ):
            raise AdcastError(
                f"{self.title}: {self._header('spend')} is about 100 times {self._header('budget')}; if it is in "
                "cents, give --unit spend=cents, and if not, --unit spend=whole"
            )
        if not least < usual < most:
            return "whole"
        # One budget for all may be a ceiling that nobody means to reach. Several that are each spent to 1% are not.
        are_all_spent = least < self._spent_of_budgets(0.25) and self._spent_of_budgets(0.75) < most
        if bare(self.layout.names["budget"]) == "dailybudget" or (are_all_spent and self.rows["budget"].n_unique() > 2):
            return "cents"
        note(
            f"{self.title}: ads spend about 1% of {self._header('budget')}, which is read as it is written; "
            "if it is in cents, give --unit budget=cents"
        )
        return "whole"

    def _is_uncut(self) -> bool:
        """Meta writes yen and won whole, since they have no cents, but rupees and pesos in hundredths."""
        return self._spent_of_budgets(0.5) > _SPENT_OF_CENTS[1]

    def _of_other(self, role: str, stated: str) -> str:
        """Revenue is set against spend, and a bid against the price of a thousand impressions."""
        if role == "revenue":
            amount, beside = self._sums("revenue", "spend")
        else:
            amount, beside = self.rows.select(pl.mean("bid")).item(), self._price() or 0
        if not (amount and beside):
            return stated
        if stated == "whole":
            return "micros" if amount / beside > _BEYOND_ANY_RATIO else stated
        if stated == "cents":
            return stated if self._is_whole(role) and self.units.get("budget") != "whole" else "whole"
        return stated if amount / beside > UNITS[stated] / _BEYOND_ANY_RATIO else "whole"

    def _price(self) -> float | None:
        """Of a thousand impressions, or of the clicks that those usually bring."""
        for volume, count in (("impressions", 1000), ("clicks", _CLICKS_FOR_A_PRICE)):
            spend, bought = self._sums("spend", volume)
            if spend > 0 and bought:
                return spend / bought * count
        return None

    def _spent_of_budgets(self, quantile: float) -> float:
        """Among the ads that have lately spent; 0 if there are none."""
        if not {"spend", "budget"} <= {*self.rows.columns}:
            return 0
        return (self._recent_shares.quantile(quantile) or 0) / UNITS[self.units.get("spend", "whole")]

    def _usually_spent(self) -> float:
        """The median share of its budget that an ad spent in a day, over the whole report."""
        days = self.rows.group_by("ad_id", "day").agg(share=pl.sum("spend") / pl.max("budget"))
        return days.filter(pl.col("share") > 0).select(pl.median("share")).item()

    @cached_property
    def _recent_shares(self) -> pl.Series:
        """Of spend as it is written."""
        recent = self.rows.select("ad_id", "day", "spend", "budget").filter(
            pl.col("day") > pl.max("day") - _RECENT_DAYS
        )
        days = recent.group_by("ad_id", "day").agg(share=pl.sum("spend") / pl.max("budget")).filter(pl.col("share") > 0)
        return days.group_by("ad_id").agg(pl.mean("share"))["share"] * UNITS[self.units.get("spend", "whole")]

    @cached_property
    def _per_dollar(self) -> float | None:
        """Of the currency with the smallest units, if all are known."""
        codes = self.rows["currency"].unique().drop_nulls().to_list() if "currency" in self.rows.columns else []
        rates = [PER_DOLLAR.get("USD" if code == "$" else code or "") for code in codes or [self.currency]]
        return None if None in rates else max(filter(None, rates))

    def _sums(self, first: str, second: str) -> tuple[float, float]:
        """Over the rows that have both."""
        if not {first, second} <= {*self.rows.columns}:
            return 0, 0
        both = self.rows.select(first, second)
        return (both.drop_nulls() if any(cells.has_nulls() for cells in both) else both).sum().row(0)

    def _is_whole(self, role: str) -> bool:
        return (self.rows[role] == self.rows[role].floor()).all()

    def _header(self, role: str) -> str:
        return quoted(self.layout.names[role])
