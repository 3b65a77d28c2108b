"""The files of Tencent's 2019 contest, in either round's layout."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from adcast.core.errors import AdcastError, quoted
from adcast.core.schema import Conventions
from adcast.data.chunk import Chunk, Origin
from adcast.data.readers.archives import is_packed, unpacked_name
from adcast.data.source import Source
from adcast.exposure.options import ExposureOptions
from adcast.exposure.sources.columns import RoleColumns
from adcast.exposure.sources.log import EDIT_COLUMNS, Impressions, Log

ZONE = "Asia/Shanghai"
STATIC = "ad_id created account_id product_id product_type industry_id creative_size"
_LOG = "request_id time position user_id ad_id creative_size bid pctr quality price"
_TRACKS = "request_id time user_id position candidates"
_USERS = "user_id age gender area status education consuptionAbility device work connectionType behavior"
_FIELDS = {"1": "status", "2": "bid", "3": "targeting", "4": "periods"}  # the codes of the operation log
_CANDIDATE_PARTS = ["ad_id", "bid", "pctr", "quality", "price", "filtered", "exposed"]  # a test day lacks the last
_CANDIDATE = r"[0-9]+(?:,-?[0-9.]+(?:[eE][-+]?[0-9]+)?){4}(?:,[01]){1,2}"
_NAMES = {
    "log": r"totalexposurelog\.out",
    "tracks": r"(track_log|btest_tracklog)_\d{8}\.(out|txt)",
    "static": r"(ad_static_feature|map_ad_static)\.out",
    "operations": r"ad_operation\.dat",
    "bids": r"final_map_bid_opt\.out",
    "users": r"user_data(\.out)?",
    "requests": r"btest_select_request_\d{8}\.out",
}


def files(folder: Path, kind: str) -> list[Path]:
    """The files of one kind, in the folder or one level below it."""
    found = (path for pattern in ("*", "*/*") for path in folder.glob(pattern))
    named = {path for path in found if path.is_file() and re.fullmatch(_NAMES[kind], unpacked_name(path).lower())}
    # An archive that was unpacked where it lies would give every row twice.
    return sorted(path for path in named if not (is_packed(path) and path.with_suffix("") in named))


def recognises(folder: Path) -> bool:
    return any(files(folder, kind) for kind in _NAMES)


def chunks(paths: list[Path], names: str, encoding: str | None) -> Iterator[Chunk]:
    return iter(Source.headerless(paths, names.split(), encoding))


def read_log(folder: Path, options: ExposureOptions) -> Log:
    zone = options.timezone or ZONE
    encoding = options.encoding
    cleaning = Counter[str]()
    if logs := files(folder, "log"):
        roles = RoleColumns({role: role for role in _LOG.split() if role != "pctr"}, Conventions(".", None, zone))
        parts = ((chunk, roles) for chunk in chunks(logs, _LOG, encoding))
    elif tracks := files(folder, "tracks"):
        labelled = [path for path in tracks if not path.name.lower().startswith("btest")] or tracks
        parts = (_candidates(chunk, zone) for chunk in chunks(labelled, _TRACKS, encoding))
    else:
        raise AdcastError(f"{folder} has neither totalExposureLog.out nor any track_log_YYYYMMDD.out")
    impressions = Impressions.read(parts, str(folder), cleaning)
    users = (chunk.frame for chunk in chunks(files(folder, "users"), _USERS, encoding))
    ads = _ads(folder, encoding, cleaning)
    return Log(str(folder), zone, impressions, cleaning, ads, _edits(folder, encoding, zone, cleaning), users)


def single_ids(frame: pl.DataFrame, cleaning: Counter[str]) -> pl.DataFrame:
    """-1 is missing, and where a list stands for one id, its first counts."""
    ids = pl.col("account_id", "product_id", "product_type", "industry_id")
    lists = frame.select(pl.sum_horizontal(ids.str.contains(",")).sum()).item()
    cleaning["lists in place of one id cut to their first"] += lists
    return frame.with_columns(
        ids.str.replace(",.*", "").replace("-1", None), pl.col("creative_size").replace("-1", None)
    )


def _ads(folder: Path, encoding: str | None, cleaning: Counter[str]) -> pl.DataFrame | None:
    if not (frames := [chunk.frame for chunk in chunks(files(folder, "static"), STATIC, encoding)]):
        return None
    ads = single_ids(pl.concat(frames), cleaning).with_columns(pl.col("created").cast(pl.Float64, strict=False))
    cleaning["ads with no creation time"] += len(ads) - int((ads["created"] > 0).sum())
    return ads.with_columns(pl.when(pl.col("created") > 0).then("created"))


def _edits(folder: Path, encoding: str | None, zone: str, cleaning: Counter[str]) -> pl.DataFrame:
    frames = [pl.DataFrame(schema=dict.fromkeys(EDIT_COLUMNS, pl.String))]
    for chunk in chunks(files(folder, "operations"), "ad_id time kind field value", encoding):
        frames.append(chunk.frame.select("ad_id", "time", pl.col("field").replace(_FIELDS), "value"))
    for chunk in chunks(files(folder, "bids"), "ad_id time kind objective bid_type value", encoding):
        frames.append(chunk.frame.select("ad_id", "time", field=pl.lit("bid"), value="value"))
    text = pl.col("time")
    exact = text.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    month_after = (text.str.head(6) + "01000000").str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.offset_by("1mo")
    # The contest's data has 30 February. Such a day becomes the first of the next month.
    mended = pl.when(text.str.contains(r"^\d{6}(29|30|31)\d{6}$")).then(month_after)
    edits = pl.concat(frames).with_columns(exact=exact, mended=mended)
    moved = edits.filter(pl.col("exact").is_null() & pl.col("mended").is_not_null())
    cleaning["edits on a day that does not exist moved to the next"] += len(moved)
    moment = pl.coalesce("exact", "mended").dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    usable = edits.filter(moment.is_not_null() | (text == "0"))  # 0 stands for the ad's creation
    cleaning["edits with an unreadable time dropped"] += len(edits) - len(usable)
    return usable.select("ad_id", moment.dt.epoch("s").cast(pl.Float64).alias("time"), "field", "value")


def _candidates(chunk: Chunk, zone: str) -> tuple[Chunk, RoleColumns]:
    """A row for each candidate. With no `exposed`, the first that was not filtered has won."""
    lists = chunk.frame["candidates"].fill_null("").str.strip_chars("; ")
    if len(malformed := (~lists.str.contains(f"^(?:{_CANDIDATE}(?:;{_CANDIDATE})*)?$")).arg_true()):
        problem = f"{quoted(lists[malformed[0]])} is not a list of `ad_id,bid,pctr,quality,total,filtered,exposed`"
        raise chunk.error("candidates", malformed[0], problem)
    rows = (
        chunk.frame.with_columns(row=chunk.row_numbers, candidates=lists.str.extract_all("[^;]+"))
        .explode("candidates", empty_as_null=False)
        .with_columns(pl.col("candidates").str.split_exact(",", 6).struct.rename_fields(_CANDIDATE_PARTS))
        .unnest("candidates")
        .with_columns(price=pl.col("price").cast(pl.Float64, strict=False), open=pl.col("filtered") == "0")
        .with_columns(
            offer=pl.col("price") * pl.col("open"), first=pl.col("open") & (pl.col("open").cum_sum().over("row") == 1)
        )
        .with_columns(best=pl.col("offer").max().over("row"))
        .with_columns(second=(pl.col("offer") * (pl.col("offer") < pl.col("best"))).max().over("row"))
        .with_columns(
            won=(pl.col("exposed") == "1").fill_null(pl.col("first")),
            to_beat=pl.when("open").then(pl.when(pl.col("offer") < pl.col("best")).then("best").otherwise("second")),
        )
    )
    roles = ("request_id", "time", "position", "user_id", "ad_id", "bid", "quality", "price", "won", "to_beat")
    columns = RoleColumns({role: role for role in roles}, Conventions(".", None, zone))
    return Chunk(rows, Origin(chunk.origin.name), rows["row"].to_numpy()), columns
