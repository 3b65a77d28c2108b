"""The currency of each ad's amounts. Two are never added, unless the user's rates make them one."""

import numpy as np
import polars as pl

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing
from adcast.core.findings import note
from adcast.exposure.options import ExposureOptions

_UNKNOWN = "unknown"
_DOLLARS = ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN")  # all written $
_LIKE_PRICES = 30  # platforms' prices of a thousand impressions differ by less, within one currency


def in_currencies(ads: pl.DataFrame, daily: dict[str, Array], options: ExposureOptions) -> tuple[pl.Series, Array]:
    """Each ad's currency, and the rate by which its amounts come into that. It is null if no report states any."""
    if "currency" not in ads.columns and not (options.currency or options.rate):
        return ads["ad_id"].clear(len(ads)).alias("currency"), np.ones(len(ads))
    stated = ads["currency"] if "currency" in ads.columns else ads["ad_id"].clear(len(ads))
    if options.currency and not (stated.has_nulls() or "$" in stated):
        raise AdcastError("every report states its own, so currency would change nothing; --rate CODE=RATE converts")
    stated = stated.alias("currency").fill_null(pl.lit(options.currency, pl.String))
    dollars = [code for code in _DOLLARS if code in stated]
    currencies = stated.replace("$", dollars[0] if len(dollars) == 1 else options.currency or "USD")
    if currencies.count() and currencies.has_nulls():
        currencies = _with_unstated(currencies, ads, daily)
    codes = currencies.drop_nulls().unique().sort().to_list()
    if not options.rate:
        if len(codes) > 1:
            note(f"amounts are in {listing(codes)}, so totals are by currency; --rate CODE=RATE converts them to one")
        return currencies, np.ones(len(ads))
    common = _common(codes, options)
    rates = [f"{code} at {rate:g}" for code, rate in options.rate.items() if code != common]
    note(f"amounts are converted to {common}: {', '.join(rates)}")
    factors = currencies.replace_strict(options.rate, default=1.0, return_dtype=pl.Float64).to_numpy()
    return pl.repeat(common, len(ads), eager=True).alias("currency"), factors


def _with_unstated(currencies: pl.Series, ads: pl.DataFrame, daily: dict[str, Array]) -> pl.Series:
    """Ads that state none share the others' one currency, unless their prices say otherwise."""
    is_stated = currencies.is_not_null().to_numpy()
    codes = currencies.drop_nulls().unique()
    has_money = ~np.isnan(daily["spend"]).all(axis=1) if "spend" in daily else np.zeros(len(ads), bool)
    if not (has_money & ~is_stated).any():
        return currencies.fill_null(currencies.drop_nulls().mode().sort()[0])
    volume = next(daily[name] for name in ("impressions", "clicks", "spend") if name in daily)
    spend, bought = (
        np.where(np.isnan(daily["spend"] + volume), 0, own).sum(axis=1) for own in (daily["spend"], volume)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        stated_price, price = (spend[own].sum() / bought[own].sum() for own in (is_stated, ~is_stated))
        are_unlike = abs(np.log(price / stated_price)) > np.log(_LIKE_PRICES)
    code = codes[0] if len(codes) == 1 and not are_unlike else _UNKNOWN
    whose = listing(ads["platform" if "platform" in ads.columns else "ad_id"].filter(~is_stated).unique().sort(), 3)
    taken = "are kept apart from the others" if code == _UNKNOWN else f"are taken to be in {code}, as the others are"
    note(f"the amounts of {whose} state no currency, and {taken}; name theirs with --currency CODE")
    return currencies.fill_null(code)


def _common(codes: list[str], options: ExposureOptions) -> str:
    """The currency that the rates are in: the one with no rate, or with the rate 1."""
    if _UNKNOWN in codes:
        raise AdcastError(
            "some amounts state no currency, so no rate applies to them; name theirs with --currency CODE"
        )
    if idle := [code for code, rate in options.rate.items() if code not in codes and rate != 1]:
        raise AdcastError(
            f"there is a rate for {listing(idle)}, but the reports' currencies are {listing(codes) or 'not stated'}"
        )
    common = [code for code in dict.fromkeys([*codes, *options.rate]) if options.rate.get(code, 1) == 1]
    if len(unrated := [code for code in common if code not in options.rate]) > 1 or (unrated and len(common) > 1):
        raise AdcastError(
            f"{listing(common)} cannot all be the common currency; give the others' with --rate CODE=RATE"
        )
    if not common:
        raise AdcastError("every currency has a rate; name the one that they are in by giving it the rate 1")
    return common[0]
