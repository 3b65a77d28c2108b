"""Exposure models of earlier releases, which are fitted afresh as they open."""

import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import safetensors
from helpers import RELEASED

import adcast
from adcast.core.saved import rebuild
from adcast.exposure import refitting

pytestmark = pytest.mark.filterwarnings("ignore::adcast.AdcastWarning")
SAVED = sorted(RELEASED.glob("format-*/exposure*.model"))


def as_written(path):
    """The fields of the model and of its history, read with no migration."""
    with safetensors.safe_open(path, "numpy") as file:
        arrays = [file.get_tensor(str(place)) for place in range(len(file.keys()))]
        fields = json.loads(file.metadata()["manifest"])["fields"]
    history = fields["history"]["fields"]
    ads = pl.read_ipc(io.BytesIO(arrays[history["ads"]["fields"]["arrow"]["array"]].tobytes()))
    return rebuild(fields["record"], arrays), rebuild(history["daily"], arrays), history["first_day"], ads


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_it_opens_with_its_history_and_forecasts_near_what_it_did(path, tmp_path):
    model = adcast.exposure.load(path)
    record, daily, first_day, ads = as_written(path)
    np.testing.assert_equal(model.history.daily, daily)
    assert model.history.first_day == first_day
    assert model.history.ads.frame.select(ads.columns).equals(ads)
    assert all(model.record[name] == record[name] for name in ("ads", "days", "cleaning", "bid_edits"))
    assert model.findings
    assert model.country == ("US" if path.stem == "exposure-outlook" else None)

    recorded = json.loads(path.with_suffix(".json").read_text())
    found = model.forecast(recorded["rows"], days=1)
    for row, score in zip(found.to_dicts(), recorded["scores"], strict=True):
        # An ad with no past rests on the method alone, so there it is enough that the old mean is in the new interval.
        if row["ad_id"] == "new":
            assert row["low"] < score < row["high"]
        else:
            assert row["expected"] == pytest.approx(score, rel=0.15, abs=0.6)
    model.save(tmp_path / "m")
    assert adcast.exposure.load(tmp_path / "m").forecast(recorded["rows"], days=1).equals(found)


def test_the_slim_install_says_how_to_bring_one_up_to_date(monkeypatch):
    monkeypatch.setattr(refitting, "can_train", lambda: False)
    with pytest.raises(adcast.AdcastError, match="open it and save it once in the full install"):
        adcast.exposure.load(SAVED[0])


def test_a_column_of_people_that_a_release_kept_is_dropped():
    old = adcast.exposure.load(RELEASED / "format-2" / "exposure-report.model")
    owners = pl.Series(["Ann Lee", "Bob Stone"] * 4)
    ads = old.history.ads.of(old.history.ads.frame.with_columns(owner=owners))
    history = replace(old.history, ads=ads, attributes=("owner",))
    opened = refitting.Unfitted(history, old.record, True, None, False).unpacked()
    assert "owner" not in (*opened.history.ads.frame.columns, *opened.history.attributes)
