from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_scores, read, train

import adcast
from adcast.data.record_parser import RecordParser

random = np.random.default_rng(0)
START = datetime(2013, 10, 22, tzinfo=UTC)
MOMENTS = [START + timedelta(milliseconds=int(ms)) for ms in random.integers(20 * 86_400_000, size=60)]
SECONDS = np.array([moment.timestamp() for moment in MOMENTS])
LOG = pl.DataFrame({"ad": random.choice(list("abc"), 60), "click": random.integers(2, size=60)})


def written(pattern, zone="UTC"):
    local = [moment.astimezone(ZoneInfo(zone)) for moment in MOMENTS]
    return [one.strftime(pattern.replace("%L", f"{one.microsecond // 1000:03}")) for one in local]


def times_read(log, **declared):
    """From a frame, and the same from its dicts."""
    data = read(log, label="click", **declared)
    rows = RecordParser(data.schema)(log.to_dicts())
    np.testing.assert_array_equal(rows.number_column(data.schema.time), data.times)
    return data.times


@pytest.mark.parametrize(
    ("pattern", "zone"),
    [
        *((pattern, "UTC") for pattern in ("%Y%m%d%H%M%S%L", "%Y%m%d%H%M%S%f", "%Y%m%d%H%M%S.%L", "%Y%m%d%H%M%S")),
        *((pattern, "UTC") for pattern in ("%y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M:%S", "%c", "%s")),
        *((pattern, "UTC") for pattern in ("%a, %d %b %Y %H:%M:%S GMT", "%d.%m.%Y, %H:%M:%S,%L", "%Y/%m/%d %T.%L")),
        *((pattern, "UTC") for pattern in ("%m/%d/%Y %I:%M:%S.%L %p", "%Y年%m月%d日 %H時%M分%S秒")),
        ("%Y-%m-%dT%H:%M:%S.%L%z", "Asia/Kolkata"),
        ("%Y-%m-%d %H:%M:%S %z", "Asia/Tokyo"),
        ("%Y-%m-%d %H:%M:%S UTC+9", "Asia/Tokyo"),
        ("%Y-%m-%d %H:%M:%S %Z", "America/Los_Angeles"),
        ("%Y-%m-%d %H:%M:%S Europe/Paris", "Europe/Paris"),
        ("%Y-%m-%dT%H:%M:%S%z[Europe/Paris]", "Europe/Paris"),
        ("[%d/%b/%Y:%H:%M:%S %z]", "America/New_York"),
        ("%a %b %d %H:%M:%S %z %Y", "Asia/Tokyo"),
        ("%a %b %d %Y %H:%M:%S GMT%z (Japan Standard Time)", "Asia/Tokyo"),
    ],
)
def test_a_time_is_the_same_instant_however_it_is_written(pattern, zone):
    cells = [str(int(seconds)) for seconds in SECONDS] if pattern == "%s" else written(pattern, zone)
    expected = SECONDS if "%L" in pattern or "%f" in pattern else np.floor(SECONDS)
    np.testing.assert_array_equal(times_read(LOG.with_columns(seen_at=pl.Series(cells))), expected)


def test_packed_times_are_read_as_integers_too_and_in_the_zone_but_ids_stay_ids():
    packed = pl.Series(written("%Y%m%d%H%M%S%L", "Asia/Tokyo")).cast(pl.Int64)
    np.testing.assert_array_equal(times_read(LOG.with_columns(x=packed), timezone="Asia/Tokyo"), SECONDS)
    assert read(LOG.with_columns(order_id=packed), label="click").schema["order_id"].dropped == "row id"


@pytest.mark.parametrize("clock", ["%H:%M:%S.%L", "%I:%M:%S.%L %p"])
def test_a_date_and_a_time_of_day_make_one_time_even_when_the_clocks_change(clock):
    zone = "Europe/Paris"
    log = LOG.with_columns(date=pl.Series(written("%d/%m/%Y", zone)), time=pl.Series(written(clock, zone)))
    np.testing.assert_array_equal(times_read(log, timezone=zone), SECONDS)


def test_the_finer_of_two_times_orders_the_rows():
    log = LOG.with_columns(date=pl.Series(written("%F")), time_ms=np.rint(SECONDS * 1000).astype(int))
    np.testing.assert_array_equal(times_read(log), SECONDS)


@pytest.mark.parametrize(
    ("cells", "never"),
    [(SECONDS.astype(int).tolist(), 0), (written("%Y%m%d%H%M%S"), "-1")]
    + [(written("%F %T"), never) for never in ("0000-00-00 00:00:00", "9999-12-31 00:00:00", "1970-01-01 00:00:00")],
)
def test_what_stands_for_never_is_missing(cells, never):
    times = times_read(LOG.with_columns(time=pl.Series([never, *cells[1:]])))
    np.testing.assert_array_equal(times, [np.nan, *np.floor(SECONDS[1:])])


def test_an_abbreviation_of_several_zones_is_asked_about():
    log = LOG.with_columns(time=pl.Series(written("%F %T %Z", "Asia/Shanghai")))
    with pytest.raises(adcast.AdcastError, match="'CST' does not name one time zone; set timezone"):
        times_read(log)
    np.testing.assert_array_equal(times_read(log, timezone="Asia/Shanghai"), np.floor(SECONDS))


def test_a_model_scores_every_spelling_alike():
    spellings = [written("%Y%m%d%H%M%S%L"), written("%FT%T.%L%z", "Asia/Tokyo"), np.rint(SECONDS * 1000).astype(int)]
    logs = [LOG.with_columns(timestamp=pl.Series(cells)) for cells in spellings]
    scores = [model.predict(log) for model in map(train, logs[:2]) for log in logs]
    for other in scores[1:]:
        assert_same_scores(scores[0], other)
