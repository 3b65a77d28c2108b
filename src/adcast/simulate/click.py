"""`adcast.simulate_click`"""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, quoted, suggestion
from adcast.core.io.files import replacing
from adcast.core.io.progress import progress
from adcast.simulate.click_layouts import AdLog, CriteoLog

_CHUNK_ROWS = 200_000
_LAYOUTS: dict[str, type[AdLog | CriteoLog]] = {"log": AdLog, "criteo": CriteoLog}
_DRIFTS = ("ads", "numbers", "rate")
# The shift of the log-odds that gives the click rate is found on this many rows, in this many steps.
_TRIAL_ROWS = 50_000
_SHIFT_STEPS = 60


def simulate_click(
    output: str | os.PathLike[str],
    rows: int = 100_000,
    *,
    layout: str = "log",
    click_rate: float = 0.1,
    drift: Sequence[str] = (),
    seed: int = 0,
) -> dict[str, Path]:
    """Write `rows` training rows, the next quarter as many to test on, and those rows' true probabilities."""
    drift = drift.split(",") if isinstance(drift, str) else drift
    _check_known("layout", layout, _LAYOUTS)
    for kind in drift:
        _check_known("drift", kind, _DRIFTS)
    if rows < 4 or not 0 < click_rate < 1 or seed < 0 or (drift and layout != "log"):
        raise AdcastError("rows must be 4 or more, click_rate between 0 and 1, and seed positive; only log drifts")
    random = np.random.default_rng(seed)
    total = rows + rows // 4
    criteo = layout == "criteo"
    world = _LAYOUTS[layout](random, rows, drift)
    _, trial_logits = world.chunk(random, np.linspace(0, 1, _TRIAL_ROWS))
    shift = _shift_for(trial_logits, click_rate)

    def chunks(start: int, stop: int) -> Iterator[tuple[pl.DataFrame, Doubles]]:
        for first in range(start, stop, _CHUNK_ROWS):
            frame, logits = world.chunk(random, np.arange(first, min(first + _CHUNK_ROWS, stop)) / total)
            truth = 1 / (1 + np.exp(-logits - shift))
            clicks = pl.Series("click", random.random(len(truth)) < truth).cast(pl.Int8)
            yield frame.insert_column(0 if criteo else frame.width, clicks), truth

    paths = {part: Path(output, f"{part}.{'tsv' if criteo else 'csv'}") for part in ("train", "test")}
    truths = []
    with progress("simulating", total) as advance:
        for part, span in (("train", (0, rows)), ("test", (rows, total))):
            with replacing(paths[part]) as draft, draft.open("wb") as file:
                for number, (frame, truth) in enumerate(chunks(*span)):
                    frame.write_csv(file, separator="\t" if criteo else ",", include_header=not (criteo or number))
                    if part == "test":
                        truths.append(truth)
                    advance(len(frame))
    with replacing(Path(output, "truth.csv")) as draft:
        pl.DataFrame({"probability": np.concatenate(truths)}).write_csv(draft, float_precision=7)
    return paths | {"truth": Path(output, "truth.csv")}


def _check_known(what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise AdcastError(f"there is no {what} {quoted(value)}; {suggestion(value, known)}")


def _shift_for(logits: Doubles, click_rate: float) -> float:
    """What to add to the log-odds for their mean probability to be `click_rate`."""
    shift = 0.0
    for _ in range(_SHIFT_STEPS):
        rate = np.mean(1 / (1 + np.exp(-logits - shift)))
        shift += np.log(click_rate / (1 - click_rate) * (1 - rate) / rate)
    return shift
