"""Personal data (PII): what a column's name and values show of whether they may identify someone.

No list of patterns can find every name in every language, so text is private until there is evidence that it is not.
The evidence is that many people share a value, or that its column is named for a thing, such as a site or an ad.
The patterns and personal words here only overrule such evidence, so a gap in them does not by itself show anything.
"""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.errors import CONTACT, masked
from adcast.core.names import words_of

# What a column is named for. A "person" column has one value for each; a "detail", such as an IP, may have several.
Subject = Literal["person", "detail", "thing", "unknown"]

FEWEST_PEOPLE = 10  # who must share a value for that alone to clear it: the k of k-anonymity
FEWEST_FOR_A_THING = 3  # in a column that is named for a thing


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PEOPLE = _set_of(
    "user uid customer cust client member person subscriber buyer shopper patient player household "
    "kunde kunden benutzer nutzer mitglied utilisateur usuario cliente utente klant клиент пользователь 用户 顧客 会員"
)
_DETAILS = _set_of(
    "contact owner manager agent author by login handle visitor cookie "
    "mail email phone telephone tel mobile cell msisdn fax address addr street ip idfa gaid aaid ifa imei "
    "ssn passport card iban account loyalty birth birthday dob "
    "telefon handy adresse strasse konto nom prenom nombre apellido nome cognome telefono telefone celular "
    "direccion endereco indirizzo naam имя фамилия телефон адрес 姓名 名前 氏名 電話 电话 住所 地址 이름"
)
_OF_THE_ADVERTISER = _set_of(
    "ad adgroup adset advertiser campaign creative banner offer keyword item product sku brand article video movie "
    "portfolio resource group country region state province city market "
    "anzeige kampagne annonce campagne anuncio campana"
)
_THINGS = _OF_THE_ADVERTISER | _set_of(
    "site website domain page app publisher placement slot position pos exchange network channel medium format size "
    "device os browser platform model make version carrier connection language locale currency "
    "gender sex age education occupation "
    "type kind category genre topic tag interest segment tier plan level status department store "
    "objective strategy goal targeting audience industry vertical theme "
    "hour day weekday month season gerat seite land appareil pays dispositivo sitio pais"
)
_NUMBERING = _set_of("id uuid guid key code hash number num no nr nummer numero ref 番号 号码")
_ENDINGS = _NUMBERING | {"name"}
_OF_TIME = _set_of("time ts at date first last since start end created updated seen signup registered joined")
_AMOUNTS = _OF_TIME | _set_of(
    "amount price cost spend spent revenue sales income salary value total sum count budget bid balance micros cents "
    "views impressions clicks followers population bytes size per avg mean max duration seconds ms year"
)

_CODE = re.compile(
    r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}"  # a UUID
    r"|(?=\d*[a-f])[0-9a-f]{16}"  # an Android id or a digest
    r"|(?:[0-9a-f]{0,4}:){3}"  # an IPv6 or MAC address
    r"|[?&]\w+="  # a link's query, which may carry any of them
)
_LONG_NUMBER = re.compile(r"(?:\d[ ().\-/]{0,2}){7}")
_STREET = re.compile(r"^\d+\w?,? [^\W\d]+ \w|[^\W\d]{3}\.?,? \d+\w?, ")
_LONGEST_TEXT = 100
_NEARLY_ALL = 0.95
_FEW_NUMBERS = 20
_LEAST_NUMBERING, _LEAST_LONG_NUMBER = 1000, 1_000_000


def subject_of(column: str) -> Subject:
    """By its last telling word, so `user_region` is a thing's and `campaign_owner` is not."""
    head, endings = _head_of(column)
    if head == "device" and endings:
        return "detail"
    if _THINGS & {head, head.removesuffix("s"), re.sub("ies$", "y", head)}:
        return "thing"
    if head in _PEOPLE:
        return "unknown" if "per" in words_of(column) else "person"
    return "detail" if head in _DETAILS or "name" in endings or not head else "unknown"


def may_show(column: str, text: str, people: int | None = None, *, surely: bool = True) -> bool:
    """Whether a value may be kept or shown as text. `people` is how many share it, where that can be counted.

    Without `surely`, that count is only an upper bound, as one of IP addresses is.
    """
    subject = subject_of(column)
    if subject in ("person", "detail") or len(text) > _LONGEST_TEXT or _is_identifier(text):
        return False
    is_numbered_thing = subject == "thing" and not _NUMBERING.isdisjoint(_head_of(column)[1])
    if _LONG_NUMBER.search(text) and not is_numbered_thing:
        return False
    if subject == "thing" and people is None:  # a device or a page may be named after its owner
        return _head_of(column)[0].removesuffix("s") in _OF_THE_ADVERTISER or not _may_hold_a_name(text)
    if subject == "thing":
        return people is not None and people >= FEWEST_FOR_A_THING
    # Many customers share the name of their sales agent.
    return surely and people is not None and people >= FEWEST_PEOPLE and not is_like_a_name(text)


def shown(column: str, value: object) -> str:
    """A value of this column as a message may show it: whole if it is a thing's, and otherwise masked."""
    return str(value) if may_show(column, str(value)) else masked(value)


def is_personal(column: str, texts: Iterable[str]) -> bool:
    """Whether a column that describes things, such as a report's ads, holds people: their owners or contacts."""
    filled = [text for text in texts if text]
    subject = subject_of(column)
    if any(CONTACT.search(text) for text in filled):
        return True
    if subject == "unknown":
        return 2 * sum(map(is_like_a_name, filled)) > len(filled)
    return subject != "thing"


def is_like_a_name(text: str) -> bool:
    words = text.replace(",", " ").split()
    return sum(word[0].isupper() and not any(map(str.isdigit, word)) for word in words) >= 2


def are_contacts(texts: Iterable[str]) -> bool:
    """Whether most are e-mail addresses, phone numbers or IP addresses."""
    found = [bool(CONTACT.search(text)) for text in texts]
    return 2 * sum(found) > len(found)


def are_identifiers(column: str, numbers: Doubles) -> bool:
    """Whether a column of numbers is named for phone numbers, customer numbers or the like, and holds such."""
    distinct = _whole_and_distinct(numbers)
    if not len(distinct) or _are_years(distinct) or _is_named_as_amount(column):
        return False
    subject, endings = subject_of(column), _head_of(column)[1]
    if subject == "person" and not endings and len(distinct) > _FEW_NUMBERS and len(words_of(column)) == 1:
        return True
    shortest = np.quantile(distinct, 1 - _NEARLY_ALL, method="lower")
    if not _NUMBERING.isdisjoint(endings):
        return bool(shortest >= _LEAST_NUMBERING)
    return subject in ("person", "detail") and bool(shortest >= _LEAST_LONG_NUMBER)


def may_be_identifiers(column: str, numbers: Doubles) -> bool:
    """Whether they are whole and as long as a phone number. Amounts may be too, so only their first digits are read."""
    distinct = _whole_and_distinct(numbers)
    return bool(len(distinct) and np.median(distinct) >= _LEAST_LONG_NUMBER and not _are_instants(column, numbers))


def _whole_and_distinct(numbers: Doubles) -> Doubles:
    """None, unless all are whole. 0 and -1 stand for no id."""
    distinct = np.unique(numbers[np.isfinite(numbers) & (numbers > 0)])
    return distinct[:0] if (distinct % 1).any() else distinct


def rounded(number: float) -> float:
    """To four digits, which say how large an amount is, but not whose number it is or where someone lives."""
    return float(f"{number:.4g}")


def _is_named_as_amount(column: str) -> bool:
    return not _AMOUNTS.isdisjoint(words_of(column))


def _are_years(numbers: Doubles) -> bool:
    return bool(numbers.min() >= 1890 and numbers.max() <= 2100)


def _are_instants(column: str, numbers: Doubles) -> bool:
    """Seconds or milliseconds since 1970 that are named so, or rise from row to row, as a log's do."""
    known = numbers[numbers > 0]
    seconds = known / 1000 if known[0] > 1e12 else known
    is_named = not _OF_TIME.isdisjoint(words_of(column))
    return bool(seconds.min() > 1e9 and seconds.max() < 2.2e9 and (is_named or (np.diff(seconds) >= 0).all()))


def _may_hold_a_name(text: str) -> bool:
    return is_like_a_name(re.sub(r"[-_./]", " ", text)) or text.count("/") > 1 or bool(re.search("['\u2019]s ", text))


def _is_identifier(text: str) -> bool:
    return "@" in text or any(pattern.search(text) for pattern in (CONTACT, _CODE, _STREET))


def _head_of(column: str) -> tuple[str, list[str]]:
    """The word that says what it is of, and those after it: `customer` and `id` for `CustomerID` or `customerid`."""
    words, endings = words_of(column), []
    while words and words[-1] in _ENDINGS:
        endings.append(words.pop())
    head = words[-1] if words else ""
    for ending in _ENDINGS:
        stem = head.removesuffix(ending)
        if stem != head and (stem in _PEOPLE | _DETAILS | _THINGS or ending in ("name", "nummer")):
            return stem, [*endings, ending]
    return head, endings
