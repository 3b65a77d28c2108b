"""What a column's name says of when its value is known. Patterns match its words in lower case, with no spaces."""

import itertools
import re

from adcast.core.names import words_of
from adcast.data.inference.names import AD_WORDS

# A record of the past, an estimate or a setting is known beforehand, whatever it is about.
_BEFOREHAND = re.compile(
    r"past|prev(ious)?|prior|last|lag(ged)?|first|hist(ory|orical)?|ever|before|since|recent|lifetime|yesterday|far"
    r"|avg|average|mean|median|typical|usual|pred(icted)?|est(imated)?|expected|forecast|planned|target|goal"
    r"|max|cap|limit|floor|reserve|budget|list|user|customer|days?|weeks?|months?|years?"
)
_SPAN = re.compile(r"(?i)\d_?[dhw](?![a-z])")  # as in `spend_7d`
# Units and the like, which leave a name's meaning as it is.
_FILLER = re.compile(
    r"is|has|was|did|in|on|of|to|the|flag|amount|value|usd|eur|gbp|cny|jpy|cents?|micros?|ms|millis|s|secs?|seconds"
    r"|mins?|minutes|h|hours|actual|final|gross|net|imp|impression"
)

_PRICE_PAID = re.compile(
    r"(pay|paying|paid|win|winning|won|clear|clearing|cleared|closing|charged?|billed|billing|settle(ment|d)?|second|market|auction)"
    r"(price|cpm|cpc|cost)|(price|cpm|cpc|cost)(paid|charged|won)|(media|dsp|exchange)(cost|spend)|win(ning)?bid"
)
_TIME_SPENT = re.compile(
    r"dwell(time|ms|secs?|seconds)?|(watch|watched|play|played|view|viewing|viewable|stay|read|reading|engaged|engagement|hover)(time|seconds)"
    r"|(watch|play|view|visit|session)(duration|ratio)|time(spent|on(landing)?page|onsite|inview|toclick|toconvert|toconversion)"
    r"|(seconds|percent|pct)(watched|viewed|played)|scrolldepth"
)
# These are whole names, since `shipping_cost` and `annual_revenue` describe an item or a customer.
_MONEY_MOVED = re.compile(
    r"(total|ad|click|advertiser|inventory|billed)?(cost|charge|payout)|(ad|advertiser)?(spend|spent|revenue)"
    r"|paid|charged|billed|e?cpm|cpc|costper(click|mille)?"
)
_PLAIN_OUTCOME = re.compile(r"(post(click|view))?(click(ed)?|conversion|converted|purchase|install|bounced?)")
_POSSIBLE_OUTCOME = re.compile(
    r"(long|deep|valid|full|complete|video|profile|add(ed)?)?"
    r"((click|order|install|follow|comment|forward|view|watch|play)(ed)?|(purchase|like|share)d?"
    r"|subscribe|visit|buy|bought|cart|signup|hate|favou?rite|stay|engaged|completed?|skip(ped)?|enter)"
)
_COUNT_OF_OUTCOMES = re.compile(r"click|conver|purchase|install|order|ctr|cvr")
_REPORT_RESULTS = {"ctr", "cpc", "cpm", "cpa", "cvr", "roas", "cost", "spend", "spent", "revenue", "sales"}
_REPORT_RESULTS |= {"conv", "conversions", "purchases", "installs", "clicks", "interactions"}
_BID = re.compile(r"(max|our|my)?bid(ding)?(price|cpm)?")


def later_by_name(name: str, in_report: bool) -> str | None:
    """What the column is, if its name alone says that it comes after the event. A report has a row for many events."""
    words = words_of(name)
    is_a_report_average = in_report and words[:1] in (["avg"], ["average"])  # as in Avg. CPC
    qualifiers = words[2:] if words[:2] == ["first", "price"] else words  # which is a kind of auction
    is_beforehand = any(map(_BEFOREHAND.fullmatch, qualifiers)) or _SPAN.search(name) or words[:1] == ["min"]
    if is_beforehand and not is_a_report_average:
        return None
    if _has_phrase(words, _PRICE_PAID) or _MONEY_MOVED.fullmatch(_meaning(name)):
        return "a price paid, a cost or a revenue"
    if _has_phrase(words, _TIME_SPENT):
        return "time spent after the event"
    if _PLAIN_OUTCOME.fullmatch(_meaning(name)):
        return "an outcome"
    is_a_result = in_report and _REPORT_RESULTS.intersection(words) and "bid" not in words
    return "a result of the clicks" if is_a_result else None


def may_be_an_outcome(name: str) -> bool:
    """As `is_like` is. It may also be what the user did earlier, so the values have to agree. A plural is a count."""
    return bool(_POSSIBLE_OUTCOME.fullmatch(_meaning(name)))


def counts_outcomes(name: str) -> bool:
    return bool(_COUNT_OF_OUTCOMES.search(name.lower()))


def is_a_bid(name: str) -> bool:
    return bool(_BID.fullmatch(_meaning(name)))


def is_an_owner(name: str) -> bool:
    """Whether a column of whole numbers is named like the ids of ads, items or users."""
    return _meaning(name) in {*AD_WORDS, "user", "customer"}


def is_just_a_price(name: str) -> bool:
    return _meaning(name) == "price"


def _has_phrase(words: list[str], pattern: re.Pattern[str]) -> bool:
    """Of whole words, so that `display_time` is no `play_time`."""
    spans = itertools.combinations(range(len(words) + 1), 2)
    return any(pattern.fullmatch("".join(words[start:stop])) for start, stop in spans)


def _meaning(name: str) -> str:
    return "".join(word for word in words_of(name) if not _FILLER.fullmatch(word))
