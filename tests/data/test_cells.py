"""One value means one thing, whether it comes in a file, a frame or a dict."""

import math
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adcast.core.errors import AdcastError
from adcast.core.keys import canonical, key_of
from adcast.data.cells.format_1 import Format1Spelling
from adcast.data.cells.lists import items_of, lists_of
from adcast.data.cells.numbers import number_of, numbers_of, typed_amount, typed_number
from adcast.data.cells.per_cell import BadCell
from adcast.data.cells.precision import settle
from adcast.data.cells.spelling import Spelling
from adcast.data.cells.texts import hashed, keys_of
from adcast.data.cells.times import instant_of, instants_of, unit_of

awkward_text = st.text("0123456789.,-+eE Tta:é\u0301\u00a0", max_size=9) | st.sampled_from(["True", "FALSE", "NA"])
columns = st.one_of(
    st.lists(st.none() | values, min_size=1, max_size=8)
    for values in (
        awkward_text,
        st.text(max_size=5),
        st.integers(-(2**63), 2**63 - 1),
        st.floats(),
        st.booleans(),
        st.dates(),
    )
)


@given(columns)
def test_a_column_has_the_keys_of_its_values(values):
    assert keys_of(pl.Series(values)).tolist() == [key_of(value) for value in values]


@given(columns)
def test_keys_survive_being_written_by_polars_or_python(values):
    for texts in (
        pl.Series(values).cast(pl.String),
        pl.Series([None if v is None else str(v) for v in values], dtype=pl.String),
    ):
        for value, key in zip(values, keys_of(texts).tolist(), strict=True):
            assert key == key_of(value) or (isinstance(value, float) and math.isnan(value))


@given(awkward_text)
def test_canonical_text_is_a_fixed_point(text):
    assert canonical(canonical(text)) == canonical(text)


@given(awkward_text, st.sampled_from([".", ",", None]))
def test_a_column_has_the_numbers_of_its_values(text, decimal):
    try:
        expected = number_of(text, decimal)
    except BadCell:
        with pytest.raises(BadCell):
            numbers_of(pl.Series([text]), decimal)
    else:
        np.testing.assert_equal(numbers_of(pl.Series([text]), decimal)[0], expected)


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,5", ".", 1.5),
        ("1.234,5", None, 1234.5),
        ("1,234.5", ",", 1234.5),
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("N/A", ".", math.nan),
        ("-$1,200.50", ".", -1200.5),
        ("3,5 €", ".", 3.5),
        ("12.5%", ".", 0.125),
        ("CA$1,200.50", None, 1200.5),
        ("R$ 1.200,50", None, 1200.5),
        ("1 200,50 zł", None, 1200.5),
        ("CHF 1'200.50", None, 1200.5),
        ("12.50 EUR", None, 12.5),
        ("($1,200.50)", None, -1200.5),
        ("auto: 0.50", None, 0.5),
        ("Auto: $0.50", None, 0.5),
        ("0,50 (enhanced)", None, 0.5),
        (" --", None, math.nan),
        ("TRUE", None, 1),
        ("-1 days +23:59:30", None, -30),
        ("1 day, 0:00:01.5", None, 86_401.5),
    ],
)
def test_written_numbers(text, decimal, number):
    np.testing.assert_equal(number_of(text, decimal), number)


@given(st.text("ab |,[]'é", max_size=10), st.sampled_from(["|", ",", " ", "|;,", ""]))
def test_a_column_has_the_lists_of_its_values(text, separators):
    in_column = lists_of(pl.Series([text]), separators, quotes=False)[0].to_list()
    assert list(map(canonical, in_column)) == list(map(canonical, items_of(text, separators, quotes=False)))


@pytest.mark.parametrize(
    "written",
    [
        *("2026-03-14 15:00:00", "2026-03-14T15:00:00Z", "2026-03-14T16:00:00+01:00", "14/03/2026 15:00"),
        *("3/14/2026 3:00 PM", "14.03.2026 15:00", "26031415", 1773500400, 1773500400000, "46095.625"),
        datetime(2026, 3, 14, 15),
    ],
)
def test_spellings_of_one_instant(written):
    cells, expected = pl.Series([written]), datetime(2026, 3, 14, 15, tzinfo=UTC).timestamp()
    unit = unit_of(cells)
    assert instants_of(cells, unit, None, "UTC")[0] == instant_of(written, unit, None, "UTC") == expected


def test_zones_and_ambiguous_dates():
    assert instant_of(date(2026, 1, 1), None, None, "Asia/Tokyo") == instant_of("2025-12-31T15:00Z", None, None, "UTC")
    with pytest.raises(BadCell, match="day_first"):
        instant_of("01/02/2026", None, None, "UTC")


SPELLED = [
    "tRuE",
    "0.50",
    "1,200",
    "1.000",
    "09:00:00.500",
    "2026-01-01T05:30:00+05:30",
    "(0.0, 1.5]",
    "$5",
    "-0",
    "007",
]
spellings = st.just(Format1Spelling()) | st.builds(
    Spelling, st.sampled_from([16, 32, 64]), st.booleans(), st.sampled_from(".,")
)
spelled = st.lists(st.sampled_from(SPELLED) | st.uuids().map(str).map(str.upper) | awkward_text, min_size=1)


@given(columns | spelled, spellings)
def test_every_spelling_is_the_same_for_a_column_and_for_its_values(values, spelling):
    expected = [spelling.key(value) for value in values]
    assert hashed(spelling.texts(pl.Series(values))).tolist() == expected
    assert spelling.keys(pl.Series(values)).tolist() == expected


def test_the_spelling_never_changes():
    texts = [Spelling(bits=32).text(text) for text in SPELLED]
    assert texts == ["1", "0.5", "1,200", "1", "09:00:00.5", "2026-01-01", "(0, 1.5]", "$5", "-0", "007"]
    ids = ["1234567890.1698765432", "1234567890.1698765433", "1.2.3", "NA", "Ab"]
    assert [Spelling(bits=32).text(text) for text in ids] == ids


@pytest.mark.parametrize(("bits", "narrow"), [(32, np.float32), (16, np.float16)])
def test_a_number_is_settled_by_its_float_alone(bits, narrow):
    random = np.random.default_rng(0)
    wide = random.choice([-1, 1], 20_000) * np.exp(random.uniform(*np.log([1e-8, 6e4 if bits == 16 else 1e38]), 20_000))
    held = wide.astype(narrow)
    numbers = np.column_stack([wide, held, held.astype(str).astype(float)])
    settle(numbers, np.full(3, bits))
    assert (numbers == numbers[:, :1]).all()
    np.testing.assert_array_equal(numbers[:, 0].astype(narrow), held)


def test_short_decimals_are_settled_as_they_are():
    cents = np.arange(-100_000, 900_000, 7)[:, None] / 100
    settle(settled := cents.copy(), np.array([32]))
    np.testing.assert_array_equal(settled, cents)


@pytest.mark.parametrize(
    ("spellings", "number"),
    [
        (["35000", "35,000", "35_000", "35 000", "$35k", "35K", "35.000,00", "3.5e4", 35_000], 35_000),
        (["0.125", "0,125", ".125", "12.5%", "12,5 %", 0.125], 0.125),
        (["", "k", "many", "inf", "nan", "3.500.00", "3_5", "1,2,3"], math.nan),
    ],
)
def test_typed_numbers(spellings, number):
    assert [typed_number(typed) for typed in spellings] == pytest.approx([number] * len(spellings), nan_ok=True)


@pytest.mark.parametrize(
    ("typed", "ways_out", "numbers"),
    [
        ("35.000", "35000 or 35", [35_000, 35]),
        ("+50.000", "50000 or 50", [50_000, 50]),
        ("120.000 EUR", "120000 or 120", [120_000, 120]),
        (" €1.250", "1250 or 1.25", [1250, 1.25]),
        ("1.125", "1125 or 1.1250", [1125, 1.125]),
    ],
)
def test_an_amount_whose_point_may_mark_thousands_is_refused_with_both_ways_out(typed, ways_out, numbers):
    with pytest.raises(AdcastError, match=f"two ways; write {ways_out}$"):
        typed_amount(typed)
    assert [typed_amount(way) for way in ways_out.split(" or ")] == numbers


def test_an_amount_that_has_one_reading_is_taken():
    taken = [typed_amount(typed) for typed in (1.125, "0.125", "1250.500", "1.250k", "12.125%", "1.250.000", "35,000")]
    assert taken == pytest.approx([1.125, 0.125, 1250.5, 1250, 0.12125, 1_250_000, 35_000])
