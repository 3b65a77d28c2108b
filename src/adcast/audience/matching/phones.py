"""Phone numbers in E.164, such as +442079460000, from the ways that people write them."""

from functools import partial

import phonenumbers
import polars as pl
from phonenumbers import NumberParseException, PhoneNumber, PhoneNumberFormat, ValidationResult

from adcast.audience.matching.countries import readings_of, region_of
from adcast.audience.matching.placeholders import are_placeholders

_PROBES = 300  # numbers that show how a column is written
_NEARLY_ALL, _MOST = 0.9, 0.7
_DIALLED_ABROAD = r"^[^0-9+]*(?:\+|00)"
_IN_E164 = r"^\+[1-9][1-9]{2}[1-9][0-9]{4,11}$"  # with no zero that could be a trunk prefix after the country's code
_EXTENSION = r"(?i)(?:x|ext\.?|#)\s*[0-9]+$"
_ENDING_DIGITS = 6


def region_shown(texts: pl.Series) -> str | None:
    """The country of nearly all the numbers that state one, if the others fit it."""
    stated = _probes(texts.filter(texts.str.contains(_DIALLED_ABROAD)))
    numbers = (_parsed(text, None) for text in _with_plus(stated))
    codes = pl.Series([number.country_code for number in numbers if number], dtype=pl.Int64)
    if codes.is_empty() or (codes == (commonest := codes.mode()[0])).sum() < _NEARLY_ALL * len(codes):
        return None
    region = region_of(phonenumbers.region_code_for_country_code(commonest))
    # Where only foreign numbers state their country, it is not that of the rest.
    rest = [_parsed(text, region) for text in _probes(texts.filter(lacks_country(texts) & texts.str.contains("[0-9]")))]
    valid = sum(bool(number and phonenumbers.is_valid_number(number)) for number in rest)
    return region if valid >= _MOST * len(rest) else None


def regions_of(texts: pl.Series, countries: pl.Series, otherwise: str | None) -> pl.Series:
    """Each number's country. One that is written but not understood stays null: a guess would give a wrong number."""

    def valid(reading: dict[str, str | None]) -> int:
        pairs = zip(_probes(texts), _probes(countries), strict=True)
        numbers = (_parsed(text, reading[country]) for text, country in pairs if text and country)
        return sum(bool(number and phonenumbers.is_valid_number(number)) for number in numbers)

    countries = countries.set(are_placeholders(countries), None)
    readings = readings_of(countries.drop_nulls().unique().to_list())
    reading = max(readings, key=valid) if len(readings) > 1 else readings[0]
    regions = countries.replace_strict(reading, default=None, return_dtype=pl.String)
    return regions.set(countries.is_null(), otherwise)


def lacks_country(texts: pl.Series) -> pl.Series:
    return ~texts.str.contains(_DIALLED_ABROAD)


def endings(texts: pl.Series) -> pl.Series:
    """The last digits before any extension, which are the same however a number is written."""
    return texts.str.replace(_EXTENSION, "").str.replace_all("[^0-9]", "").str.slice(-_ENDING_DIGITS)


def in_e164(texts: pl.Series, regions: pl.Series) -> pl.Series:
    """Null for what is no phone number, or has a country neither in itself nor in `regions`, which has one for each."""
    frame = pl.DataFrame({"text": _with_plus(texts), "region": regions})
    is_ready = frame["text"].str.contains(_IN_E164).fill_null(True)
    hard = frame.filter(~is_ready).unique()
    read = partial(_formatted, has_lost_its_plus=_have_lost_their_plus(texts))
    hard = hard.with_columns(read=pl.Series([read(text, region) for text, region in hard.iter_rows()], dtype=pl.String))
    found = frame.join(hard, ["text", "region"], "left", nulls_equal=True, maintain_order="left")
    return frame["text"].zip_with(is_ready, found["read"])


def _with_plus(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_DIALLED_ABROAD, "+").str.replace_all(r"[\s().\-]", "")


def _have_lost_their_plus(texts: pl.Series) -> bool:
    """Whether the numbers with no plus start with their country's code even so, as spreadsheets and Meta leave them."""
    numbers = [_parsed("+" + text, None) for text in _probes(texts.filter(lacks_country(texts)))]
    valid = sum(bool(number and phonenumbers.is_valid_number(number)) for number in numbers)
    return valid > _NEARLY_ALL * len(numbers)


def _formatted(text: str, region: str | None, has_lost_its_plus: bool) -> str | None:
    as_dialled = _parsed(text, region)
    if not text.startswith("+") and not (as_dialled and phonenumbers.is_valid_number(as_dialled)):
        abroad = _parsed("+" + text, None)
        # Some national numbers would be valid abroad too, so that reading needs the column's word, or no rival.
        if abroad and (has_lost_its_plus or (region and not as_dialled and phonenumbers.is_valid_number(abroad))):
            as_dialled = abroad
    return phonenumbers.format_number(as_dialled, PhoneNumberFormat.E164) if as_dialled else None


def _parsed(text: str, region: str | None) -> PhoneNumber | None:
    try:
        number = phonenumbers.parse(text, region)
    except NumberParseException:
        return None
    return number if phonenumbers.is_possible_number_with_reason(number) == ValidationResult.IS_POSSIBLE else None


def _probes(texts: pl.Series) -> pl.Series:
    return texts.gather_every(len(texts) // _PROBES + 1)
