"""The files that ad platforms take. A platform matches nobody, with no error, if a value was normalised otherwise."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from adcast.audience.advertising_ids import is_named_as_advertising, systems_of, why_not_advertising
from adcast.audience.matching.contacts import (
    KINDS_IN_WORDS,
    Contacts,
    Kind,
    addresses,
    device_ids,
    without_gmail_variants,
)
from adcast.audience.matching.digests import HEX_DIGITS, digest
from adcast.audience.matching.directory import Directory
from adcast.audience.matching.phones import lacks_country
from adcast.core.arrays import Indices
from adcast.core.errors import AdcastError, quoted
from adcast.core.findings import note, warn
from adcast.core.io.files import replacing

FEWEST_TO_SERVE = 1000
_LONGEST_SUFFIX = 60
_HASHED: tuple[Kind, ...] = ("email", "phone")


@dataclass(frozen=True)
class Destination:
    name: str
    headers: dict[Kind, str]
    most_columns: dict[Kind, int]
    trims_gmail: bool  # whether dots and what follows a plus are dropped from a Gmail name
    phone_prefix: str
    devices_apart: bool  # whether advertising ids need a file of their own for each system


PLATFORMS = {
    "google": Destination(
        "Google", {"email": "Email", "phone": "Phone", "device": "Mobile Device ID"}, {}, True, "+", True
    ),
    "meta": Destination(
        "Meta", {"email": "email", "phone": "phone", "device": "madid"}, {"email": 3, "phone": 3}, False, "", False
    ),
}


@dataclass(frozen=True)
class Upload:
    platform: Destination
    directory: Directory
    columns: list[Contacts]

    @classmethod
    def of(cls, platform: str, directory: Directory, name: str) -> "Upload":
        """Users whom the platform could not know are refused here, before anything is learned."""
        wanted = PLATFORMS[platform]
        columns = []
        for kind in _HASHED:
            columns += [one for one in directory.contacts if one.kind == kind][: wanted.most_columns.get(kind)]
        columns += _with_advertising_ids([one for one in directory.contacts if one.kind == "device"], bool(columns))
        if not columns:
            raise AdcastError(
                f"{wanted.name} knows people by e-mail address, phone number or advertising id, and {name} has none; "
                "a column of hashes needs a name that tells which it holds, such as email_sha256"
            )
        return cls(wanted, directory, columns)

    def write(self, users: Indices, path: Path) -> dict[Path, int]:
        """The files that these users make, with the rows in each."""
        cells = [(column, self._normalised(column, users)) for column in self.columns]
        reached = int(pl.select(pl.any_horizontal(own.is_not_null() for _, own in cells).sum()).item())
        if not reached:
            raise AdcastError(
                f"cannot write {path}: nobody in the audience has a contact that {self.platform.name} takes"
            )
        if reached < len(users):
            note(f"{path}: {len(users) - reached:,} of {len(users):,} people have no contact that can be uploaded")
        written: dict[Path, int] = {}
        for suffix, headers, frame in self._files([(column, own) for column, own in cells if own.count()], users):
            own_path = beside(path, suffix) if suffix else path
            with replacing(own_path) as draft:  # hashes and device ids need no quotes, and are no formulas
                draft.write_text(",".join(headers) + "\n" + frame.write_csv(include_header=False), "utf-8", newline="")
            written[own_path] = len(frame)
            if len(frame) < FEWEST_TO_SERVE:
                warn(
                    f"{own_path} has only {len(frame):,} people; {self.platform.name} may not serve a list of fewer "
                    f"than {FEWEST_TO_SERVE:,}, and will match only some of them"
                )
        return written

    def _files(
        self, cells: list[tuple[Contacts, pl.Series]], users: Indices
    ) -> Iterator[tuple[str, list[str], pl.DataFrame]]:
        """Each one's suffix, headers and rows. A header may repeat, but that of device ids."""
        hashed = [(self.platform.headers[column.kind], own) for column, own in cells if column.kind != "device"]
        devices = [(column, own) for column, own in cells if column.kind == "device"]
        header = self.platform.headers["device"]
        if devices and not self.platform.devices_apart:
            hashed.append((header, pl.select(pl.coalesce(own for _, own in devices)).to_series()))
        if hashed:
            frame = pl.DataFrame({str(place): own for place, (_, own) in enumerate(hashed)})
            filled = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
            yield "", [name for name, _ in hashed], filled.unique(maintain_order=True)
        if devices and self.platform.devices_apart:
            table = self.directory.table
            parts = [pl.DataFrame({"id": own, "system": systems_of(column, table)[users]}) for column, own in devices]
            found = pl.concat(parts).drop_nulls("id").unique("id", keep="first", maintain_order=True)
            by_system = found.partition_by("system", as_dict=True, include_key=False)
            if len(by_system) == 1:
                yield "devices" if hashed else "", [header], found.select("id")
            else:
                yield from ((str(system or "devices"), [header], ids) for (system,), ids in by_system.items())

    def _normalised(self, everyone: Contacts, users: Indices) -> pl.Series:
        """These users' contacts as the platform takes them, with null for those that it could not."""
        column, region = self.directory.without_fillers(everyone, users), self.directory.region_for(everyone)
        if column.kind == "device":
            return device_ids(column.texts).alias("device")
        if column.kind == "email":
            plain = addresses(column.texts)
            plain = without_gmail_variants(plain) if self.platform.trims_gmail else plain
        else:
            plain = column.phones(region).str.replace("+", self.platform.phone_prefix, literal=True)
            if lost := int((plain.is_null() & column.digests.is_null() & lacks_country(column.texts)).sum()):
                advice = "" if region else "; if they lack their country's code, name it with --country"
                if column.countries is not None:
                    advice = f"; is each one's country in {quoted(column.countries.name)} a code or a name?"
                warn(f"left out {lost:,} phone numbers in {quoted(column.name)} that could not be dialled{advice}")
        is_sha256 = (column.digests.str.len_bytes() == HEX_DIGITS["sha256"]).fill_null(False)
        if is_sha256.any():
            warn(
                f"the {KINDS_IN_WORDS[column.kind]} in {quoted(column.name)} are hashed already; they will match only "
                f"if they were first normalised as {self.platform.name} asks"
            )
        return column.digests.zip_with(is_sha256, digest(plain))


def _with_advertising_ids(devices: list[Contacts], has_other_contacts: bool) -> list[Contacts]:
    """A column with no telling name, such as `device_id`, is taken for them only if there is nothing else to upload."""
    usable = []
    for column in devices:
        if problem := why_not_advertising(column):
            note(f"{quoted(column.name)} is not uploaded: it {problem}")
        else:
            usable.append(column)
    named = [column for column in usable if is_named_as_advertising(column.name)]
    if not (named or has_other_contacts):
        for column in usable:
            note(f"{quoted(column.name)} is taken for advertising ids, since the users have no other contact")
        return usable
    for column in usable:
        if not is_named_as_advertising(column.name):
            note(f"{quoted(column.name)} is not uploaded; if it holds advertising ids, name it idfa, gaid or madid")
    return named


def check_upload_name(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise AdcastError(f"cannot write {path} for a platform: they take plain CSV, so end its name with .csv")


def beside(path: Path, suffix: str) -> Path:
    """Such as audience-devices.csv."""
    return path.with_name(f"{path.stem}-{suffix}{path.suffix}")


def campaign_paths(path: Path, names: list[str | None]) -> list[Path]:
    """A file for each campaign, named after it and numbered, so that no two share one."""
    if len(names) == 1:
        return [path]
    words = (re.sub(r"\W+", "-", str(name)).strip("-")[:_LONGEST_SUFFIX] for name in names)
    return [beside(path, f"{number}-{own}".rstrip("-")) for number, own in enumerate(words, 1)]
