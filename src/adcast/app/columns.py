"""How each column of a file is read, for the user to check. No cell is shown, since it may be a person's."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from adcast.app.tasks import SHELVES, Answers
from adcast.core.errors import AdcastError
from adcast.core.findings import collected
from adcast.core.schema import find_name
from adcast.data.chunk import Chunk
from adcast.data.declarations import Declarations
from adcast.data.inference.schema import declare_schema
from adcast.data.source import Source
from adcast.exposure.options import COLUMNS, ExposureOptions
from adcast.exposure.sources.reports.dates import with_whole_dates
from adcast.exposure.sources.reports.files import read_files
from adcast.exposure.sources.reports.layout import ReportLayout
from adcast.exposure.sources.reports.report import reports_in


def reading_of(file: Path, shelf: str, answers: Answers) -> dict[str, Any]:
    """Each column's `role`, under the user's answers so far. With an `error`, as much as could be found."""
    encoding = str(answers.get("encoding") or "") or None
    found: dict[str, Any] = {"platform": None, "error": None}
    headers: list[str] = []
    roles: dict[str, str] = {}
    try:
        with collected(silently=True):
            sample = Source.of(file, encoding=encoding).sample()
            headers = sample[0].frame.columns
            if SHELVES[shelf].reading == "report":
                report = read_files(file, ExposureOptions(encoding=encoding))[0]  # whose records are now columns
                headers = report.frame.columns
                found["platform"], roles = _of_a_report(file, report, answers)
            elif SHELVES[shelf].reading == "table":
                roles = _of_a_table(sample, answers)
    except AdcastError as error:
        found["error"] = str(error).replace(str(file), file.name)
    roles |= {name: "ignored" for name in headers if find_name(name, _listed(answers, "ignore"))}
    return found | {"columns": [{"name": name, "role": roles.get(name, "")} for name in headers]}


def _listed(answers: Answers, name: str) -> list[str]:
    given = answers.get(name) or []
    return [given] if isinstance(given, str) else given


def _of_a_report(file: Path, report: Chunk, answers: Answers) -> tuple[str | None, dict[str, str]]:
    headers = report.frame.columns
    own = {
        role: [*filter(None, (find_name(name, headers) for name in _listed(answers, role)))]
        for role in (*COLUMNS, "ignore")
    }
    given = own | {name: answers.get(name) for name in ("platform", "year", "decimal", "day_first", "encoding")}
    options = ExposureOptions.parse({name: value for name, value in given.items() if value}, "fit")
    files = with_whole_dates([replace(report, frame=report.frame.drop(own["ignore"]))], options.year)
    layout = ReportLayout.find(files, options)
    roles = dict.fromkeys(layout.others, "detail") | dict.fromkeys(layout.statuses, "status")
    roles |= {name: role for role, name in layout.names.items() if role != "ad_id"}
    if ad := layout.names.get("ad_id"):
        roles[ad] = "ad_id" if layout.ad_role in (None, "id") else roles.get(ad, "ad_id")
    if conversions := layout.names.get("conversions"):  # the one role that a column's figures can take from it
        with suppress(AdcastError):  # the fit tells of it, under all of the settings
            if not any("conversions" in part for one in reports_in(file, options, Counter()) for part in one.parts):
                roles[conversions] = ""
    return layout.platform.name if layout.platform.key else None, roles


def _of_a_table(sample: list[Chunk], answers: Answers) -> dict[str, str]:
    headers = sample[0].frame.columns
    types = [text for text in _listed(answers, "type") if find_name(text.rpartition("=")[0], headers)]
    schema = declare_schema(
        sample, [], Declarations.parse({"type": dict(text.rsplit("=", 1) for text in types)}, "read")
    )
    return {column.name: "" if column.dropped else column.kind for column in schema.columns}
