"""Encodings, archives, workbooks, JSON and folders give the cells of a clean file, and no row goes without a word."""

import bz2
import csv
import datetime
import decimal
import gzip
import io
import json
import os
import warnings
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from helpers import assert_same_scores, click_log, read, train
from hypothesis import given
from hypothesis import strategies as st

from adcast import AdcastError, AdcastWarning
from adcast.core.compute import memory
from adcast.data.readers import text
from adcast.data.source import Source

NAMES = ("city", "price", "click")
ROWS = [("São Paulo", "1€", "1"), ("Zürich", "2.5", "0"), ("Málaga", None, "1")] * 5
TABLE = pl.DataFrame(ROWS, NAMES, orient="row")
CSV = TABLE.write_csv()


def table(data, **options):
    return pl.concat(chunk.frame for chunk in Source.of(data, **options))


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_quotes_open_a_cell_after_a_space_too(tmp_path):
    content = '"city", "ad", "note"\n"Zürich", "007", "a, ""b"", c"\n"x, ","y", 5" tall\n'
    assert table(saved(tmp_path / "x.csv", content)).rows() == [
        ("Zürich", "007", 'a, "b", c'),
        ("x, ", "y", ' 5" tall'),
    ]


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


SAVED_AS = {
    "utf8.csv": CSV.encode(),
    "western.csv": CSV.encode("cp1252"),
    "excel.txt": TABLE.write_csv(separator="\t", line_terminator="\r\n").encode("utf-16"),
    "unmarked.csv": CSV.encode("utf-16-le"),
    "big_endian.csv": ("\ufeff" + CSV).encode("utf-16-be"),
    "old_mac.csv": CSV.replace("\n", "\r").encode(),
    "pipes.csv": TABLE.write_csv(separator="|").encode(),
    "hinted.csv": ("sep=;\n" + TABLE.write_csv(separator=";")).encode(),
    "log.csv.zst": pa.compress(CSV.encode("cp1252"), "zstd", asbytes=True),
    "log.csv.bz2": bz2.compress(CSV.encode()),
    "log.csv.zip": zipped({"log.csv": CSV.encode("utf-16"), "__MACOSX/._log.csv": b"\0", "README.txt": "Hello"}),
    "export.zip": zipped({"in/log.parquet": parquet(TABLE)}),
    "array.json": json.dumps(TABLE.to_dicts(), indent=2).encode("utf-8-sig"),
    "array.json.gz": gzip.compress(TABLE.write_json().encode()),
    "lines.jsonl": TABLE.write_ndjson().encode("utf-16"),
    "lines.jsonl.zst": pa.compress(TABLE.write_ndjson().encode(), "zstd", asbytes=True),
    "part-0000": parquet(TABLE),
    "log.parquet.gz": gzip.compress(parquet(TABLE)),
    "book.xlsx": workbook(log=[[], ["Report"], [], NAMES, *ROWS[:4], [], *ROWS[4:]]),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_the_same_cells_however_they_are_saved(name, tmp_path):
    assert table(saved(tmp_path / name, SAVED_AS[name])).equals(TABLE)


@pytest.mark.parametrize("name", [name for name in SAVED_AS if not name.endswith((".csv", ".txt"))])
def test_a_file_that_is_cut_off_is_refused(name, tmp_path):
    with pytest.raises(AdcastError, match=name):
        table(saved(tmp_path / name, SAVED_AS[name][:-31]))


def test_utf8_is_never_taken_for_another_encoding(tmp_path):
    content = "ad,price,city\n" + "a1,2.5,x\n" * 50 + "a,1€,x\n"
    assert table(saved(tmp_path / "x.csv", content))["price"][-1] == "1€"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [-1, 0, 1_500_000])
def test_a_late_accent_is_read_rightly(encoding, offset, tmp_path):
    start = "id,city\n" + "1234567,Paris\n" * ((text._READ_BYTES + offset) // 14 - 2)
    start += "8,".rjust(text._READ_BYTES + offset - len(start), "0")
    found = table(saved(tmp_path / "x.csv", (start + "Évry\n9,Köln\n").encode(encoding)))
    assert found["city"][-3:].to_list() == ["Paris", "Évry", "Köln"]


def test_an_encoding_can_be_named(tmp_path):
    path = saved(tmp_path / "x.csv", "city,n\nŁódź,1\n".encode("cp1250"))
    assert table(path, encoding="windows-1250").to_dicts() == [{"city": "Łódź", "n": "1"}]
    with pytest.raises(AdcastError, match=r"x\.csv is not utf-8 text"):
        table(path, encoding="utf-8")
    for name in ("klingon", "base64"):
        with pytest.raises(AdcastError, match=f"there is no encoding '{name}'"):
            Source.of(path, encoding=name)


def test_an_archive_of_two_tables_is_refused(tmp_path):
    with pytest.raises(AdcastError, match=r"holds 'a\.csv', 'b\.csv'"):
        table(saved(tmp_path / "x.zip", zipped({"a.csv": CSV, "b.csv": CSV})))


def test_a_workbook_keeps_ids_dates_and_small_numbers(tmp_path):
    rows = [
        ["id", "code", "day", "moment", "rate", "mixed", 2026],
        [123456789012345, "007", datetime.date(2026, 1, 2), datetime.datetime(2026, 1, 2, 3, 4), 1.25e-12, 5, True],
        [7, "1234567890123456789", datetime.date(2026, 2, 1), None, 0.1, "x", False],
    ]
    with pytest.warns(AdcastWarning, match="largest sheet, 'log', is read, and not 'notes'"):
        found = table(saved(tmp_path / "x.xlsx", workbook(notes=[["Hello"]], log=rows, empty=[])))
    assert found.to_dict(as_series=False) == {
        "id": [123456789012345, 7],
        "code": ["007", "1234567890123456789"],
        "day": ["2026-01-02", "2026-02-01"],
        "moment": ["2026-01-02 03:04:00", None],
        "rate": [1.25e-12, 0.1],
        "mixed": ["5", "x"],
        "2026": ["true", "false"],
    }
    with pytest.warns(AdcastWarning, match="'id' has numbers of more than 15 digits"):
        table(saved(tmp_path / "x.xlsx", workbook(log=[["id"], [1234567890123456789]])))


def test_a_stray_cell_in_a_far_corner_of_a_sheet_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "x.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "ad")
        sheet.write("XFD1048576", "oops")
    with pytest.raises(AdcastError, match="reaches cell XFD1048576"), memory.limit(1 << 30):
        table(tmp_path / "x.xlsx")


def test_json_keeps_long_ids_and_keys_that_come_late(tmp_path):
    records = [{"id": 576.0}] * 20_000 + [{"id": 1234567890123456789, "tags": [1, 2]}]
    for content in (json.dumps(records), "\n".join(map(json.dumps, records))):
        found = table(saved(tmp_path / "x.json", content))
        assert (len(found), found.row(0), found.row(-1)) == (20_001, ("576", None), ("1234567890123456789", ["1", "2"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[1, 2]", "row 1"),
        ('[{"a": 1}, null]', "row 2"),
        ('{"a": 1}\nnull\n', "line 2"),
        ('{\n"rows": []\n}', "line 2"),
    ],
)
def test_json_that_is_not_records_is_refused(content, message, tmp_path):
    with pytest.raises(AdcastError, match=f"{message}: .* is not a record"):
        table(saved(tmp_path / "x.json", content))


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("last", [11, 12, 1200, None])
def test_stray_quotes_never_join_rows(separator, column, last, tmp_path):
    rows = [["a", "b", "c"], *([str(number), "tv", "0"] for number in range(1500))]
    rows[10][column] = '"big tv'
    if last:
        rows[last][column] = 'tv 55"'
    with pytest.raises(AdcastError, match=f"line 11: a quote .* up to {(last or 1500) + 1} "):
        table(saved(tmp_path / "x.txt", "".join(separator.join(row) + "\n" for row in rows)))


@pytest.mark.parametrize(
    "cell", ["one\ntwo", "12 Main St, Apt 4\nSpringfield, IL", 'a,b\r\n\r\n"c",d', '{\n"a":1,\n"b":2\n}', 'tv 55"']
)
def test_quoted_cells_of_several_lines_are_kept(cell, tmp_path):
    rows = [("a", "b", "c"), ("1", cell, "0"), ("2", "x", "1")]
    csv.writer(file := io.StringIO()).writerows(rows)
    assert table(saved(tmp_path / "x.csv", file.getvalue())).rows() == rows[1:]


@given(
    st.lists(st.tuples(*[st.text('aé",\r\n', min_size=1, max_size=5)] * 2), min_size=10, max_size=40),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_rows_survive_wherever_a_block_ends(tmp_path_factory, rows, ending, encoding):
    csv.writer(file := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator=ending).writerows([("a", "b"), *rows])
    path = saved(tmp_path_factory.mktemp("blocks") / "x.csv", file.getvalue().encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "_WINDOW_BYTES", 40)
        patch.setattr(text, "_READ_BYTES", 7)
        assert table(path, encoding=encoding).rows() == rows


def test_a_footer_below_a_blank_line_is_left_out_and_named(tmp_path):
    with pytest.warns(AdcastWarning, match="line 20: .*©.* is taken for a footer"):
        assert table(saved(tmp_path / "x.csv", f'Report\n\n{CSV}\n"©2026. All rights reserved."\n')).equals(TABLE)
    with pytest.raises(AdcastError, match="line 18: 1 cells"):
        table(saved(tmp_path / "x.csv", f"{CSV}\nParis\nRome,1,0\n"))


def test_the_row_numbers_of_r_have_no_name(tmp_path):
    found = table(saved(tmp_path / "x.csv", '"a";"b"\n"1";"x";1,5\n"2";"y";2\n'))
    assert found.select("a", "b").rows() == [("x", "1,5"), ("y", "2")]


def test_json_lines_take_nan_and_name_a_bad_line(tmp_path):
    assert table(saved(tmp_path / "x.jsonl", '{"a": 1}\n\n{"a": NaN}\n'))["a"].to_list() == ["1", None]
    with pytest.raises(AdcastError, match="line 3: this is not valid JSON"):
        table(saved(tmp_path / "x.jsonl", '{"a": 1}\n\n{"a": 2,}\n'))


def test_a_bad_line_is_numbered_as_an_editor_would(tmp_path):
    with pytest.raises(AdcastError, match="line 7: 1 cells where there should be 2: '5'"):
        table(saved(tmp_path / "x.csv", 'Title\na,b\n1,"x\ny"\n\n3,4\n5\n6,7\n8,9\n1,1\n'))


def test_blank_lines_in_one_column_are_missing_values(tmp_path):
    with pytest.warns(AdcastWarning, match="2 blank lines are rows"):
        assert table(saved(tmp_path / "x.csv", "ad\r\n\r\na\r\n\r\nb\r\n"))["ad"].to_list() == [None, "a", None, "b"]
    with pytest.warns(AdcastWarning, match="1 blank lines at its end"):
        assert table(saved(tmp_path / "x.csv", "ad\na\n\n"))["ad"].to_list() == ["a"]


def test_one_column_is_not_split_at_marks_in_its_values(tmp_path):
    assert table(saved(tmp_path / "x.csv", "tags\na|b\nc\nd|e|f\n"))["tags"].to_list() == ["a|b", "c", "d|e|f"]
    with pytest.raises(AdcastError, match="line 2: 2 cells"):
        table(saved(tmp_path / "x.csv", "price\n1,5\n2,5\n3,5\n"))


@pytest.mark.parametrize("title", ["Report, March\n", "Report,March\n\n", "Ads, all\nMarch 1, 2026\n", "Report\n"])
def test_a_title_as_wide_as_the_table_is_no_header(title, tmp_path):
    found = table(saved(tmp_path / "x.csv", f"{title}ad,click\na1,0\na2,1\n"))
    assert found.to_dict(as_series=False) == {"ad": ["a1", "a2"], "click": ["0", "1"]}


@pytest.mark.parametrize("body", ["a1,0\na2,1\n", "new,none\na2,1\na3,1\n", "\nred,Rome\nred,Oslo\n"])
def test_a_header_with_spaces_is_no_title(body, tmp_path):
    assert table(saved(tmp_path / "x.csv", f"ad, x\n{body}")).columns == ["ad", "x"]


@pytest.mark.parametrize(
    "values", [["red;big", "blue;big", "red;small"], ["Oslo; NO", *["Rome; IT"] * 4], ["a1;b2", "c3;d4", "e5;f6"]]
)
def test_values_that_all_split_alike_are_no_header(values, tmp_path):
    content = "\n".join(["tags", *values])
    assert table(saved(tmp_path / "x.csv", content)).to_dict(as_series=False) == {"tags": values}
    with pytest.raises(AdcastError, match="line 2: 2 cells where there should be 1"):
        table(saved(tmp_path / "x.csv", content.replace(";", ",")))


@pytest.mark.parametrize("names", ["ad,click", "0,1", "c1,c2"])
def test_a_title_may_lie_right_above_any_header(names, tmp_path):
    assert table(saved(tmp_path / "x.csv", f"Report\n{names}\na1,7\na2,8\na3,9\n")).columns == names.split(",")


def test_units_and_totals_are_no_rows(tmp_path):
    rows = [("Shell", "1.5"), ("Esso", "2"), ("Total", "4")]
    lines = [("brand", "cost"), ("", "$"), *rows, ("Total", "7.5")]
    for path in (
        saved(tmp_path / "x.csv", "\n".join(map(",".join, lines))),
        saved(tmp_path / "x.xlsx", workbook(log=lines)),
    ):
        with pytest.warns(AdcastWarning, match="the first row, with '\\$', is taken for units"):
            assert table(path).rows() == rows
    rows.insert(0, (None, "-"))
    pl.DataFrame(rows, ["brand", "cost"], orient="row").write_csv(tmp_path / "x.csv")
    assert table(tmp_path / "x.csv").rows() == rows


@pytest.mark.parametrize(("cell", "number"), [(1.125, 1.125), ("1.125", 1125)])
def test_a_workbook_tells_a_typed_point_from_one_between_thousands(cell, number, tmp_path):
    path = saved(tmp_path / "x.xlsx", workbook(log=[["price"], ["2,5"], ["3,5"], [cell]]))
    assert read(path).cache.numbers[:, 0].tolist() == [2.5, 3.5, number]


def test_points_between_thousands_leave_numbers_whole(tmp_path):
    dataset = read(saved(tmp_path / "x.csv", "price;views\n" + "2,5;959\n3,5;1.370\n" * 2))
    assert dataset.schema["views"].kind == "both"
    assert dataset.cache.number_column("views").tolist() == [959, 1370] * 2


def test_parquet_has_types_that_polars_lacks(tmp_path):
    prices = pa.array([decimal.Decimal("1.125"), None, decimal.Decimal(2)] * 2, pa.decimal256(40, 3))
    times = pa.array(range(1_767_225_600_000, 1_767_225_606_000, 1000), pa.timestamp("ms", "+05:30"))
    for name in ("a.parquet", "b.parquet"):
        pyarrow.parquet.write_table(pa.table({"price": prices, "time": times}), tmp_path / name, row_group_size=1)
    rows = read(tmp_path).cache
    assert rows.number_column("price")[[0, 2, 6, 8]].tolist() == [1.125, 2] * 2
    assert rows.number_column("time").tolist() == [*range(1_767_225_600, 1_767_225_606)] * 2


def test_hive_folders_are_decoded(tmp_path):
    root = tmp_path / "logs"
    for city in ("S%C3%A3o%20Paulo", "__HIVE_DEFAULT_PARTITION__", "a%3Db+c"):
        saved(root / f"city={city}" / "Ad=9" / "part-0", parquet(pl.DataFrame({"ad": [1]})))
    saved(root / "_SUCCESS", "")
    expected = [{"ad": 1, "city": city} for city in ("São Paulo", None, "a=b+c")]
    for data in (root, f"{root}/*/*/*", sorted(root.glob("*/*/*"))):
        assert table(data).to_dicts() == expected
    assert table(root / "city=a%3Db+c" / "Ad=9" / "part-0").to_dicts() == expected[2:]


def test_a_model_of_partitioned_files_scores_one_of_them_at_any_depth(tmp_path):
    log = click_log(600).drop("truth")
    for (noise,), rows in log.group_by("noise"):
        saved(tmp_path / f"noise={noise}" / "raw" / "x.csv", rows.drop("noise").write_csv())
    model = train(tmp_path)
    assert "noise" in model.schema.inputs.names
    assert_same_scores(model.predict(tmp_path / "noise=n1/raw/x.csv"), model.predict(log.filter(noise="n1")))


def test_files_that_a_folder_passes_over_are_named(tmp_path):
    for name in ("a.csv", "_SUCCESS", ".a.csv.crc", "README.md", "_temporary/b.csv"):
        saved(tmp_path / name, CSV)
    with warnings.catch_warnings(action="error"):
        assert len(table(tmp_path)) == len(ROWS)
    for name in ("b.txt", "_c.csv", "d.xlsx", "a.csv.zip"):
        saved(tmp_path / name, CSV)
    saved(tmp_path / "e.csv.zip", zipped({"e.csv": CSV}))
    with pytest.raises(AdcastError, match=r"also holds '_c\.csv', 'b\.txt', with the same columns"):
        table(tmp_path)
    saved(tmp_path / "b.txt", "Some notes")
    with pytest.warns(AdcastWarning, match=r"passed over .*'a\.csv\.zip', 'b\.txt', 'd\.xlsx';"):
        assert len(table([tmp_path, tmp_path / "_c.csv"])) == 3 * len(ROWS)


def test_links_to_folders_are_followed_and_give_no_row_twice(tmp_path):
    saved(tmp_path / "logs/1/a.csv", CSV)
    saved(tmp_path / "archive/a.csv", CSV)
    for link, target in {"latest": "logs/1", "old": "archive", "older": "archive", "1/up": "."}.items():
        (tmp_path / "logs" / link).symlink_to(tmp_path / target)
    assert len(table(tmp_path / "logs")) == 2 * len(ROWS)


def test_sheets_with_one_header_are_one_table(tmp_path):
    header, rows = ["ad", "click"], [[f"a{number}", number % 2] for number in range(9)]
    book = workbook(may=[header, *rows[:4]], june=[header, *rows[4:]], some=[header, rows[5]])
    with pytest.warns(AdcastWarning, match="and not 'some'"):
        assert table(saved(tmp_path / "x.xlsx", book)).rows() == list(map(tuple, rows))
    with pytest.raises(AdcastError, match="sheet 'june' repeats some rows of 'may'"):
        table(saved(tmp_path / "x.xlsx", workbook(may=[header, *rows[:7]], june=[header, *rows[4:]])))


def test_a_reports_settings_below_its_table_are_one_footer_and_a_cut_row_is_none(tmp_path):
    rows = "day,ad,shown,clicks\n1,a,5,1\n\n"
    with pytest.warns(AdcastWarning, match="line 4: .* footer") as caught:
        assert len(table(saved(tmp_path / "x.csv", rows + "Group By:,Date\n,Line Item\n" * 10))) == 1
    assert len({str(one.message) for one in caught}) == 1
    with pytest.raises(AdcastError, match="2 cells where there should be 4"):
        table(saved(tmp_path / "x.csv", rows + "2,a\n"))


def test_a_total_below_many_rows_is_left_out(tmp_path):
    assert len(table(saved(tmp_path / "x.csv", "ad,cost\n" + "a,2\n" * 70_000 + "Total,140000\n"))) == 70_000


@pytest.mark.parametrize(("text", "encoding"), [("キャンペーン", "shift_jis"), ("Реклама", "cp1251")])
def test_another_script_does_not_pass_for_western_text(tmp_path, text, encoding):
    rows = "".join(f"campaign number {number} of the year,{text},1\n" for number in range(50))
    with pytest.raises(AdcastError, match="--encoding"):
        table(saved(tmp_path / "x.csv", f"id,name,click\n{rows}".encode(encoding)))


def test_a_stray_quote_in_one_column_swallows_no_ids(tmp_path):
    with pytest.raises(AdcastError, match="line 3: a quote"):
        table(saved(tmp_path / "x.csv", 'id\na\n"b\nc\nd"\ne\n'))


def test_a_broken_link_or_a_closed_folder_is_an_error(tmp_path, monkeypatch):
    saved(tmp_path / "logs/1/a.csv", CSV)
    saved(tmp_path / "logs/2/a.csv", CSV)
    (tmp_path / "logs/1/b.csv").symlink_to(tmp_path / "gone")
    for data in (tmp_path / "logs", f"{tmp_path}/logs/*/*.csv"):
        with pytest.raises(AdcastError, match=r"b\.csv: it does not exist"):
            table(data)

    def scandir(folder, usual=os.scandir):
        if str(folder).endswith("2"):
            raise PermissionError(13, "Permission denied", folder)
        return usual(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(AdcastError, match="logs/2: Permission denied"):
        Source.of(tmp_path / "logs")


LONG = "x" * (9 << 20)
WIDE = pl.DataFrame({f"c{number}": [1] for number in range(10_001)})
PAST_A_LIMIT = {
    "long.csv.zip": (lambda: zipped({"x.csv": f"a,b\n1,2\n3,{LONG}\n"}), "line 3: .*limit on a row"),
    "long_header.csv": (lambda: f"a,{LONG}\n1,2\n", "line 1: .*limit on a row"),
    "long.jsonl.gz": (lambda: gzip.compress(json.dumps({"a": LONG}).encode()), "line 1: .*limit on a row"),
    "long.json": (lambda: json.dumps([{"a": 1}, {"a": LONG}]), "row 2: .*limit on a row"),
    "wide.parquet": (lambda: parquet(WIDE), "10,001 columns"),
    "wide.json": (WIDE.write_json, "10,001 columns"),
    "wide.jsonl": (WIDE.write_ndjson, "10,001 columns"),
    "wide.xlsx": (lambda: workbook(log=[WIDE.columns]), "10,001 columns"),
    "deep.json": (lambda: "[" * 10**5, "nested too deeply"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_limits_hold_for_every_type_of_file(name, tmp_path):
    content, message = PAST_A_LIMIT[name]
    with pytest.raises(AdcastError, match=message):
        table(saved(tmp_path / name, content()))


def test_libffm_fields_are_counted_over_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK_ROWS", 2000)
    lines = [f"1 {field}:1:1\n" for field in [*[0] * 2000, *range(1, 2001)]]
    with pytest.raises(AdcastError, match="more than 2,000 fields"):
        table(saved(tmp_path / "x.ffm", "".join(lines)), format="libffm")


@pytest.mark.parametrize("indent", [None, 2])
def test_records_that_an_api_wraps_in_an_object_are_read(tmp_path, indent):
    records = [{"ad": "a", "click": "1"}, {"ad": "b", "click": "0"}]
    for wrapped in ({"data": records, "paging": {"cursors": {}}}, {"code": 0, "data": {"list": records}}):
        (tmp_path / "page.json").write_text(json.dumps(wrapped, indent=indent))
        assert next(iter(Source.of(tmp_path / "page.json"))).frame.to_dicts() == records
