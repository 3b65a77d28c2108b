"""Seeds: how many are users, and their campaigns and values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from adcast.audience.matching.causes import in_words
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.people import Listed
from adcast.core.arrays import Array, Doubles, Indices
from adcast.core.errors import AdcastError, listing, masked, quoted, suggestion
from adcast.core.findings import note, warn
from adcast.core.schema import find_name
from adcast.data.cells.numbers import decimal_shown, numbers_of
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.spelling import as_first_written
from adcast.data.cells.typed import plain_cells

FEWEST_SEEDS = 10
_MOST_CAMPAIGNS = 1000


@dataclass
class Campaign:
    name: str | None
    users: Indices
    weights: Doubles  # they average one

    def among(self, wanted: Array) -> "Campaign":
        """With only those seeds for whom `wanted`, which has a place for each user, is true."""
        kept = wanted[self.users]
        return _campaign(self.name, self.users[kept], self.weights[kept])


def match_report(listed: Listed, directory: Directory) -> dict[str, Any]:
    """Tell how many distinct seeds are users, by which columns, and why the rest are not. Too few are an error."""
    by_column, causes = listed.matched_by, listed.causes(directory)
    matched = sum(by_column.values())
    distinct = matched + len(listed.strangers)
    summary = f"{listed.name}: {matched:,} of {distinct:,} distinct seeds are users ({matched / max(distinct, 1):.1%})"
    if by_column:
        summary += ": " + ", ".join(f"{count:,} by {quoted(column)}" for column, count in by_column.items())
    rest = list(map(in_words, causes))
    if matched < FEWEST_SEEDS:
        raise AdcastError("; ".join([f"{summary}, and at least {FEWEST_SEEDS} must match", *rest]))
    if matched < distinct / 2:
        warn("; ".join([summary, *rest]))
    else:
        for line in (summary, *(f"{listed.name}: {words}" for words in rest)):
            note(line)
    return {"seeds": distinct, "matched": matched, "by": by_column, "unmatched": causes}


def campaigns_of(listed: Listed, campaign: str | None, value: str | None) -> list[Campaign]:
    """A repeated seed has its largest value."""
    campaign = named_column(listed, campaign, "campaign", ("campaign",))
    value = named_column(listed, value, "value")
    names = _names(listed, campaign)
    if names.has_nulls() or names.n_unique() > _MOST_CAMPAIGNS:
        raise AdcastError(
            f"{listed.name}: each seed needs a {quoted(campaign)}, and the limit is {_MOST_CAMPAIGNS:,} of them"
        )
    seeds = pl.DataFrame({"name": names, "user": listed.users, "value": _values(listed, value)})
    seeds = seeds.filter(pl.col("user") >= 0).group_by("name", "user").max().sort("name", "user")
    if unmatched := sorted(set(names) - set(seeds["name"])):
        warn(f"no seed is a user in {listing(unmatched)}, so there is no audience for them")
    return [
        _campaign(name if campaign else None, own["user"].to_numpy(), own["value"].to_numpy())
        for (name,), own in seeds.partition_by("name", as_dict=True).items()
    ]


def _campaign(name: str | None, users: Indices, values: Doubles) -> Campaign:
    return Campaign(name, users, values / values.mean() if values.sum() else np.ones(len(users)))


def named_column(listed: Listed, given: str | None, role: str, usual: tuple[str, ...] = ()) -> str | None:
    """The list's column for a role: the one that is `given`, or else the first with a usual name."""
    columns = listed.frame.columns
    found = next(filter(None, (find_name(name, columns) for name in ((given,) if given else usual))), None)
    if given and not found:
        raise AdcastError(f"{listed.name} has no {role} column {quoted(given)}; {suggestion(given, columns)}")
    if found and not given:
        note(f"{listed.name}: column {quoted(found)} is each seed's {role}")
    return found


def _names(listed: Listed, column: str | None) -> pl.Series:
    """Each seed's campaign."""
    if column is None:
        return pl.repeat("", len(listed.users), eager=True)
    try:
        return as_first_written(listed.frame[column])
    except BadCell as error:
        raise refusal(listed, column, error) from None


def refusal(listed: Listed, column: str, error: BadCell) -> AdcastError:
    return AdcastError(
        f"{listed.name}, seed {quoted(masked(listed.ids[error.index]))}, column {quoted(column)}: {error}"
    )


def _values(listed: Listed, column: str | None) -> Doubles:
    """Each seed's value. A missing one is the median."""
    if column is None:
        return np.ones(len(listed.users))
    try:
        cells = plain_cells(listed.frame[column])
        values = numbers_of(cells, decimal_shown(cells))
        if (wrong := (values < 0) | np.isinf(values)).any():
            raise BadCell("a value must be zero or more", int(wrong.argmax()))
    except BadCell as error:
        raise refusal(listed, column, error) from None
    known = values[~np.isnan(values)]
    return np.nan_to_num(values, nan=np.median(known) if len(known) else 1.0)
