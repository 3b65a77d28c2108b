"""A file as people save it gives the rows of a clean one, or a message that names the cause."""

import gzip

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_rows, click_log, read, train

import adcast
from adcast.core.rows import CHUNK_ROWS

LOG = click_log(300).drop("truth")
CSV = LOG.write_csv()
HEADER, BODY = CSV.split("\n", 1)

SAVED_AS = {
    "plain.csv": CSV.encode(),
    "tabs.tsv": LOG.write_csv(separator="\t").encode(),
    "european.csv": LOG.write_csv(separator=";", decimal_comma=True).encode(),
    "quoted_commas.csv": LOG.write_csv(decimal_comma=True).encode(),
    "windows.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": LOG.write_csv(separator="\t").encode("utf-16"),
    "from_r.csv": LOG.write_csv(separator=";", decimal_comma=True, quote_style="non_numeric").encode(),
    "array.json": LOG.write_json().encode(),
    "array.json.gz": gzip.compress(LOG.write_json().encode()),
    "all_quoted.csv": LOG.write_csv(quote_style="always").encode(),
    "title.csv": f"Campaign report\nMarch,,,,,\n\n{CSV}".encode(),
    "empty_rows.csv": f"{HEADER}\n,,,,,\n\n{BODY},,,,,\n\n".encode(),
    "capitals.csv": f"{HEADER.upper().replace('_', ' ')}\n{BODY}".encode(),
    "no_last_newline.csv": CSV.rstrip().encode(),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": LOG.write_ndjson().encode(),
    "odd [name].csv": CSV.encode(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_the_same_table_however_it_is_saved(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED_AS[name])
    assert_same_rows(read(tmp_path / name, label="click"), read(LOG, label="click"))


def test_parquet_pandas_typed_lists_folders_and_globs(tmp_path):
    LOG.head(100).write_parquet(tmp_path / "a.parquet")
    LOG.slice(100, 100).select(LOG.columns[::-1]).write_csv(tmp_path / "b.csv")
    LOG.slice(200).write_ndjson(tmp_path / "c.jsonl")
    (tmp_path / "_SUCCESS").touch()
    typed = LOG.with_columns(pl.col("tags").str.split("|"), pl.col("ad").cast(pl.Categorical), pl.col("click") > 0)
    for data in (tmp_path, f"{tmp_path}/*.*", LOG.to_pandas(), typed, typed.to_pandas(), LOG.to_dicts()):
        assert_same_rows(read(data, label="click"), read(LOG, label="click"))


@pytest.mark.parametrize("pair", [("-1", "1"), ("N", "Y"), ("no", "YES"), ("False", "true"), ("0.0", "1.0")])
def test_labels_as_people_write_them(pair):
    written = LOG.with_columns(pl.col("click").replace_strict(dict(enumerate(pair))))
    np.testing.assert_array_equal(read(written, label="click").labels, LOG["click"])


def test_any_other_pair_needs_positive():
    written = LOG.with_columns(pl.col("click").replace_strict({0: "skip", 1: "Buy"}))
    with pytest.raises(adcast.AdcastError, match=r"row 1, column 'click'.*--positive"):
        read(written, label="click")
    np.testing.assert_array_equal(read(written, label="click", positive="buy").labels, LOG["click"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (HEADER.encode(), "has no rows"),
        (f"{CSV}a1,570,1.5\n".encode(), "line 302: 3 cells where there should be 6"),
        (f"{CSV}a1,570,cheap,,n1,0\n".encode(), "row 301, column 'price': 'cheap' is not a number; .* --type"),
        (CSV.replace("noise", "ad").encode(), "two columns named 'ad'"),
        (f"{CSV}é,1,1,,é,0\n".encode() + b"\xff,1,1,,n1,0\n", "not utf-8 text throughout.*--encoding"),
        (b"x;click\n1,234;0\n2,345;1\n3,456;1\n", "decimal mark or a thousands mark"),
    ],
    ids=range(7),
)
def test_bad_files_are_refused_with_their_cause(content, message, tmp_path):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(adcast.AdcastError, match=rf"bad\.csv.*{message}"):
        read(tmp_path / "bad.csv", label="click")


def test_a_cut_off_archive_is_not_read_as_a_short_file(tmp_path):
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(CSV.encode())[:-200])
    with pytest.raises(adcast.AdcastError, match=r"cut\.csv\.gz"):
        read(tmp_path / "cut.csv.gz", label="click")


def test_long_ids_beside_a_blank_stay_distinct(tmp_path):
    ids = ["1234567890123456789", "1234567890123456788", "", "16777216", "16777217"] * 10
    (tmp_path / "ids.csv").write_text("user,click\n" + "".join(f"{id},{row % 2}\n" for row, id in enumerate(ids)))
    assert len(set(read(tmp_path / "ids.csv", label="click").keys("user"))) == 5


def test_an_infinity_is_named_and_does_no_harm():
    counts = LOG.with_columns(views=pl.Series([*np.geomspace(1, 1e7, 299) - 1, np.inf]))
    with pytest.warns(adcast.AdcastWarning, match="'views' has infinite"):
        model = train(counts, "fm", numbers="scaled")
    assert model.record.validation["log_loss"] < 1


def test_a_column_that_starts_after_the_sample_is_still_understood():
    late = pl.DataFrame({"x": [None] * CHUNK_ROWS + ["1.5", "2.5"] * 20, "click": [0, 1] * (CHUNK_ROWS // 2 + 20)})
    assert read(late, label="click").schema["x"].kind == "number"


@pytest.mark.parametrize("format", ["libffm", "libsvm"])
def test_sparse_text(format, tmp_path):
    lines = [f"{click or -1} 0:{ad[1:]}:1\t1:99:{price}" for ad, price, click in LOG["ad", "price", "click"].rows()]
    text = "\n".join(lines) if format == "libffm" else "\n".join(lines).replace(" 0:", " ").replace("\t1:", "\t")
    (tmp_path / "rows.txt").write_text(text)
    rows = read(tmp_path / "rows.txt", format=format).cache
    np.testing.assert_array_equal(rows.label, LOG["click"])
    np.testing.assert_allclose(rows.lists.weights[1::2], LOG["price"], rtol=1e-6)
    assert train(tmp_path / "rows.txt", "ffm", label=None, format=format).evaluate(tmp_path / "rows.txt")["auc"] > 0.7
    (tmp_path / "rows.txt").write_text(text + "\n1 3:oops")
    with pytest.raises(adcast.AdcastError, match="line 301"):
        read(tmp_path / "rows.txt", format=format)


def test_output_rows_follow_input_rows_across_files_and_threads(run, tmp_path):
    model, rows = train(LOG, "ffm"), click_log(30_000, seed=2)
    model.save("m")
    for number in range(3):
        rows.slice(10_000 * number, 10_000).write_csv(f"part{number}.csv")
    for count in (1, 2):
        run(f"predict m part*.csv -o scores.parquet --threads {count}")
        np.testing.assert_array_equal(pl.read_parquet("scores.parquet")["score"], model.predict(rows))


def test_published_samples(shared_data):
    criteo = train(shared_data / "click/criteo/train.tsv.gz", "ffm", label=None, format="criteo")
    assert criteo.evaluate(shared_data / "click/criteo/test.tsv.gz")["auc"] > 0.7483
    for sample in (shared_data / "formats/criteo").iterdir():
        assert np.isfinite(criteo.predict(sample)).all()
    avazu = read(shared_data / "formats/avazu/train.csv", label="click").schema
    assert (avazu.time, avazu["id"].dropped) == ("hour", "row id")
