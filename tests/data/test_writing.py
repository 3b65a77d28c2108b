"""What adcast writes, it reads back as the same values, and a spreadsheet runs none of it."""

import csv
import datetime
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adcast import AdcastError
from adcast.data.cells.lists import lists_of
from adcast.data.source import Source
from adcast.data.writer import write_table

PIECES = ["=", "+", "-", "@", "'", '"', ",", ";", "|", "\t", "\n", "\r", " ", "(", "1", "e", "é", "€", "\\"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)
ROWS = st.tuples(
    st.none() | TEXTS, st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False, allow_infinity=False), TEXTS
)
SCHEMA = {"text": pl.String, "id": pl.Int64, "score": pl.Float64, "=other; x": pl.String}


def read_back(frames, path):
    write_table(frames, path)
    return pl.concat(chunk.frame for chunk in Source.of(path))


@settings(max_examples=100)
@given(
    st.lists(ROWS, min_size=1, max_size=6),
    st.sets(st.sampled_from(list(SCHEMA)), min_size=1).map(sorted),
    st.sampled_from([".csv", ".csv", ".tsv", ".jsonl", ".parquet"]),
    st.sampled_from(["", "", ".gz", ".zst", ".bz2", ".zip"]),
)
def test_a_table_is_read_back_as_it_was(tmp_path_factory, rows, names, kind, packing):
    frame = pl.DataFrame(rows, SCHEMA, orient="row").select(names)
    found = read_back([frame[:1], frame[1:]], tmp_path_factory.mktemp("written") / f"x{kind}{packing}")
    assert found.columns == names
    assert found.cast(frame.schema).rows() == frame.rows()


@given(st.lists(TEXTS, min_size=1, max_size=8))
def test_no_cell_starts_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("written") / "x.csv"
    write_table([pl.DataFrame({"=name": [*texts, "@SUM(A1)", "+a\n|b", "-2+3"], "score": 0.5})], path)
    with path.open(newline="", encoding="utf-8") as file:
        cells = [row[0].lstrip() for row in csv.reader(file)]
    assert len(cells) == len(texts) + 4
    assert not [cell for cell in cells if cell.startswith("=") or re.match(r"(?s)[-+@].*[(|]|-2\+3", cell)]


def test_other_types_are_written_as_text(tmp_path):
    frame = pl.DataFrame({"id": [b"ab"], "day": [datetime.date(2026, 1, 2)], "tags": [[-1, 2]]})
    assert read_back([frame], tmp_path / "x.csv").row(0) == ("ab", "2026-01-02", "-1|2")


@pytest.mark.parametrize("later", [1.5, "007", "x"])
def test_parquet_never_bends_a_value_to_the_first_type(later, tmp_path):
    with pytest.raises(AdcastError, match="'a' changes its type"):
        write_table([pl.DataFrame({"a": [1]}), pl.DataFrame({"a": [later]})], tmp_path / "x.parquet")
    assert not list(tmp_path.iterdir())


def test_a_mark_inside_a_lists_value_does_not_split_it(tmp_path):
    lists = [["a|b", "c"], ["d", "e"], []]
    found = read_back([pl.DataFrame({"tags": lists, "n": [1, 2, 3]})], tmp_path / "x.csv")
    assert lists_of(found["tags"], "|", quotes=True).to_list() == lists
