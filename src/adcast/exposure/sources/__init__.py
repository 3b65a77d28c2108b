"""Daily reports, a contest's folder or a mapped log, to a History."""

import os
from pathlib import Path

from adcast.core.errors import AdcastError
from adcast.data.source import Data
from adcast.exposure.history import FEWEST_DAYS, History
from adcast.exposure.options import FOR_REPORTS, ExposureOptions
from adcast.exposure.sources import mapped, tencent2019
from adcast.exposure.sources.log_history import history_of
from adcast.exposure.sources.reports.reading import read_reports


def read_history(source: Data, options: ExposureOptions) -> History:
    if isinstance(source, list) and len(source) == 1 and not isinstance(source[0], dict):
        source = source[0]  # a list of one path, as the command gives it
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    is_mapped = path is not None and path.suffix.lower() == ".toml"
    if path and (is_mapped or (path.is_dir() and tencent2019.recognises(path))):
        for name in (name for name in FOR_REPORTS if getattr(options, name)):
            raise AdcastError(f"{name} is an option of daily reports, and {path} is a log of impressions")
        history = history_of((mapped if is_mapped else tencent2019).read_log(path, options), options.seed)
    else:
        history = read_reports(source, options)
    if history.days < FEWEST_DAYS:
        raise AdcastError(f"the history has {history.days} days, and at least {FEWEST_DAYS} are needed")
    return history
