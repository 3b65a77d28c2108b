"""Values as people read them, in the terminal and in reports."""

import math
from datetime import UTC, datetime
from typing import Any

HEADLINES = ("auc", "group_auc", "log_loss", "calibration", "rmse", "r2", "pinball_loss", "coverage", "uplift_area")
_PLAUSIBLE_TIMES = (1e8, 1e10)


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 1000 else f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.4f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)


def moment(seconds: float) -> str:
    """A time in UTC, or the bare number if it only orders rows."""
    if _PLAUSIBLE_TIMES[0] < seconds < _PLAUSIBLE_TIMES[1]:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
    return f"{seconds:.7g}"


def headlines(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: metrics[name] for name in HEADLINES if name in metrics}


def main_measure(metrics: dict[str, Any]) -> str:
    """The one to show where there is room for one."""
    return next((name for name in ("auc", "pinball_loss", "rmse") if name in metrics), "rows")


def side_by_side(metrics: dict[str, dict[str, Any]], heading: str) -> list[dict[str, Any]]:
    """A line of a table for each name, with every headline that any of them has."""
    shown = [name for name in HEADLINES if any(name in own for own in metrics.values())]
    return [
        {heading: key, "rows": own["rows"]} | {name: own.get(name) for name in shown} for key, own in metrics.items()
    ]


def brief(number: float) -> str:
    """To three digits, for a sentence. A whole part is never cut."""
    if not math.isfinite(number):
        return "no limit"
    return f"{number:,.{max(2 - math.floor(math.log10(abs(number))), 0) if number else 0}f}"
