"""What a column's name says of it, by the table in `platforms.toml`."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

from adcast.exposure.platforms import TABLE, letters

UNITS = {"whole": 1.0, "cents": 100.0, "micros": 1e6}  # how many of each make one of the currency
PER_DOLLAR = {code: float(rough) for rough, codes in TABLE["currencies"].items() for code in codes}
# What stands for an ad, from the finest. A bare `id` is that of whatever the table lists.
AD_ROLES = ("ad_id", "ad_name", "ad_group_id", "id", "ad_group", "campaign_id", "campaign", "account_id", "account")

_USUAL: dict[str, list[str]] = TABLE["usual"] | {"id": ["id"]}
_CURRENCY = re.compile(rf"(?i)(?<![a-z])(?:in[ _])?({'|'.join(PER_DOLLAR)})(?![a-z])")
_REMARK = re.compile(r"\s*[(\[][^)\]]*[)\]]\s*$")  # as in "Amount spent (USD)"
_INTERFACE_PREFIX = re.compile(r"^(?:segments|metrics|dimensions)(?=.)")
_MICROS = re.compile(r"(?:in|local)?micro(?:s|dollars?|currency)?$")
_CENTS = re.compile(r"(?:in)?(?<!per)cents$")
_SEGMENT = re.compile(
    r"device|network|placement|platform|publisher|country|region|city|^age(?!n)|gender|hour|matchtype|parental"
    r"|gerät|appareil|dispositivo|デバイス"
)
_STATUS = re.compile(
    r"(?:status|delivery|(?:campaign|group|set|^ad|keyword)state|auslieferung|statut|estado|^état|^stato|ステータス|配信"
    r"|状态|상태)$|^(?:is)?(?:active|enabled|live)$"
    r"|^(?:état|statut|diffusion|estado|entrega|status|veiculação|stato|auslieferung)d[aeiou]"  # "of the campaign"
)
_STATUS_OF_OTHER_THINGS = re.compile(r"budget|strategy|parental|marital|optimization|targeting|standard|tracking|sync")
_RATIO = re.compile(
    r"(?i)[/%]|(?<![a-z])(?:per|pro|par|por|rate|ratio|share|avg|average|e?ctr|e?cp[acemptv]|cvr|roas|acos|frequency)(?![a-z])"
)
_STAMP = re.compile(
    r"(?:load|sync|insert|updat|extract|emit|export|ingest|batch|fetch|pull|import|snapshot|modifi|receiv)"
    r"[a-z]{0,4}(?:at|on|ts|date|time|timestamp)(?:utc)?$|^last(?:updated|modified|synced)$"
)


def usual_for(role: str, names: Iterable[str]) -> list[str]:
    """Those of `names` that have the role's best spelling. More than one is a tie."""
    roles = AD_ROLES if role == "ad_id" else (role,)
    return spelled_like([header for own in roles for header in _USUAL[own]], names)


def usual_headers(role: str) -> list[str]:
    return _USUAL[role]


def spelled_like(headers: Sequence[str], names: Iterable[str]) -> list[str]:
    """Those of `names` that match the earliest header that any does. A name with no unit after it wins."""
    names = list(names)
    for header in headers:
        wanted = {letters(spelling) for spelling in header.split("|")}
        for spelling_of in (letters, bare):
            if alike := [name for name in names if spelling_of(name) in wanted]:
                return alike
    return []


@functools.lru_cache(1 << 14)
def bare(name: str) -> str:
    """As `letters`, and without a unit, a currency, and what platforms' interfaces put before a name."""
    plain = letters(_CURRENCY.sub("", _REMARK.sub("", unicodedata.normalize("NFKC", name))))
    return _INTERFACE_PREFIX.sub("", _CENTS.sub("", _MICROS.sub("", plain)))


def any_of(kind: str) -> str:
    """A regular expression for one kind of the table's words."""
    return f"(?i:{'|'.join(TABLE['words'][kind])})"


def unit_in(name: str) -> str | None:
    """One of UNITS, if the name ends with it."""
    return "micros" if _MICROS.search(letters(name)) else "cents" if _CENTS.search(letters(name)) else None


def currency_in(name: str) -> str | None:
    """The code of the currency that a header names, as "Cost (EUR)" and "Cost €" do."""
    if code := _CURRENCY.search(name):
        return code[1].upper()
    return next((code for sign, code in TABLE["currency_signs"].items() if sign in re.split(r"[\s()]", name)), None)


def is_start(name: str) -> bool:
    """Whether a date is the first of a span, whose last is in another column."""
    return bool(re.search(r"starts?$|^(?:start|début|in[ií][cz]io)|開始|开始|시작", bare(name)))


def is_segment(name: str) -> bool:
    """Whether platforms divide an ad's day by this column."""
    return bool(_SEGMENT.search(bare(name)))


def is_status(name: str) -> bool:
    return bool(_STATUS.search(bare(name))) and not is_of_other_things(name)


def is_of_other_things(name: str) -> bool:
    """Whether a status would be that of a budget, a bid strategy or the like, and not the ad's."""
    return bool(_STATUS_OF_OTHER_THINGS.search(bare(name)))


def is_ratio(name: str) -> bool:
    """Whether a column is worked out from others, as a click rate or a cost per result is."""
    return bool(_RATIO.search(re.sub(r"([a-z])([A-Z])", r"\1 \2", name))) and not is_segment(name)


def is_stamp(name: str) -> bool:
    """Whether a column says when its row was exported or loaded."""
    return bool(_STAMP.search(letters(name)))


def is_loaders(name: str) -> bool:
    """Whether a connector added the column for its own bookkeeping."""
    return name.casefold().startswith(("_fivetran", "_airbyte", "_sdc", "_dlt", "_ab_"))
