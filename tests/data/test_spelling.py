"""A category has the oracle's key, whether it is read alone, in a column or in a dict."""

import itertools
import random
import uuid

import numpy as np
import polars as pl
import pytest
import spelling_oracle as oracle

from adcast.core.schema import Column, Conventions, Schema
from adcast.data.cells.format_1 import Format1Rules
from adcast.data.cells.rules import spelling_of
from adcast.data.chunk import Chunk, Origin
from adcast.data.chunk_parser import parse_chunk
from adcast.data.record_parser import RecordParser

AN_ID = uuid.UUID(int=0xABCDEF << 100)
FORMS = [
    *("True", "fALSE", "576.0", "-0.0", "1,0", "1,200", "0.50", "1234567.25", "12345678.25", "12345678.00", "1.5e+3"),
    *("-1E-2", "0.9900000095367432", "2026-01-01T00:00:00", "2026-01-01 05:30:00+05:30", "09:00:00.500", "(0.0, 1.5]"),
    *("10.0.0.1", "2001:db8::1", "18-24", "e\u0301", "\uff21\uff11\u00a0", "a.com/" + "b" * 130, AN_ID.hex),
    f"{{{str(AN_ID).upper()}}}",
]


def slips(text, rng):
    """Texts that are one character away, on either side of the rules' edges."""
    for _ in range(150):
        place = rng.randrange(len(text) + 1)
        yield text[:place] + rng.choice(["", *"0019.,:-+eET a{\t"]) + text[place + rng.randrange(2) :]


SHORT = ["".join(marks) for length in range(5) for marks in itertools.product("01.,-e+ ", repeat=length)]
TEXTS = [*FORMS, *SHORT, *(text for form in FORMS for text in slips(form, random.Random(0)))]


def assert_keys(column, texts, expected):
    schema, spelling = Schema((column,)), spelling_of(column, Conventions())
    chunk = Chunk(pl.DataFrame({"id": texts}), Origin("rows"), np.arange(len(texts)))
    assert [text for text, right in zip(texts, expected, strict=True) if spelling.key(text) != right] == []
    assert parse_chunk(chunk, schema).keys[:, 0].tolist() == expected
    assert RecordParser(schema)([{"id": text} for text in texts]).keys[:, 0].tolist() == expected


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_every_reader_gives_the_oracles_key(bits):
    expected = [oracle.key(oracle.spelled(text, bits)) for text in TEXTS]
    assert_keys(Column("id", "category", bits=bits), TEXTS, expected)


def test_every_reader_gives_a_column_of_format_1_the_key_that_it_had():
    expected = [oracle.key(oracle.tidy(text)) for text in TEXTS]
    assert_keys(Column("id", "category", own_rules=Format1Rules()), TEXTS, expected)


def test_every_reader_takes_a_placeholder_for_missing():
    column = Column("id", "category", placeholders=tuple(map(oracle.key, ["guest", "0"])))
    assert_keys(column, ["guest", " guest", "0.0", "0", "ann"], [0, 0, 0, 0, oracle.key("ann")])
