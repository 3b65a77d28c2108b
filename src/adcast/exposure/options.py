"""The options of exposure forecasting."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from adcast.core.options import Names, Options, TimeZone, several
from adcast.exposure.platforms import PLATFORMS, named_by

Part = Literal["response", "replay", "trees", "network", "vectors", "rule"]
COLUMNS = ("date", "ad_id", "impressions", "bid", "budget", "clicks", "spend", "conversions", "revenue", "campaign")
FOR_REPORTS = (*COLUMNS, "ignore", "platform", "unit", "currency", "rate", "status", "repeats", "year", "country")
FOR_READING = (*FOR_REPORTS, "timezone", "encoding", "decimal", "day_first")  # a model keeps them for newer reports
FOR_LOGS = ("vector_dim", "maps", "hidden")


def _pairs(value: Any) -> Any:
    """A table, or texts such as `spend=micros`."""
    if not isinstance(value, str | list | tuple):
        return value
    pairs = [str(item).rpartition("=") for item in several(value)]
    if not all(key for key, _, _ in pairs):
        raise ValueError("write each as NAME=VALUE")
    return {key.strip(): text.strip() for key, _, text in pairs}


def _known_platform(name: str) -> str:
    if (platform := named_by(name)) is None:
        raise ValueError(f"it is none of {', '.join(PLATFORMS)}")
    return platform.key


def _currency_code(code: str) -> str:
    if not (len(code) == 3 and code.isalpha()):
        raise ValueError("a currency is a code of three letters, such as USD")
    return code.upper()


Currency = Annotated[str, AfterValidator(_currency_code)]


def _known_country(code: str) -> str:
    import holidays

    country, _, region = code.strip().upper().partition("-")
    try:
        holidays.country_holidays(country, region or None)
    except NotImplementedError:
        raise ValueError("it is not the code of a country, such as US, or of a region, such as DE-BY") from None
    return code.strip().upper()


_Header = str | tuple[str, ...] | None


class ExposureOptions(Options):
    date: _Header = None
    """A daily report's date column, if its name is not a usual one. Of several, each file takes the first that it
    has. The next nine are likewise."""
    ad_id: _Header = None
    impressions: _Header = None
    bid: _Header = None
    budget: _Header = None
    clicks: _Header = None
    spend: _Header = None
    conversions: _Header = None
    revenue: _Header = None
    campaign: _Header = None
    ignore: Names = ()
    """Columns of a report that are not read at all."""
    platform: Annotated[str, AfterValidator(_known_platform)] | None = None
    """The platform that every file is from, such as `snapchat`, if its headers do not show it."""
    unit: Annotated[dict[str, Literal["whole", "cents", "micros"]], BeforeValidator(_pairs)] = Field({})
    """How a column of money is written, as in `spend=micros`. `meta:budget=cents` is for one platform or file."""
    currency: Currency | None = None
    """That of the reports that do not state theirs."""
    rate: Annotated[dict[Currency, Annotated[float, Field(gt=0)]], BeforeValidator(_pairs)] = Field({})
    """What one of a currency is worth in the one that has no rate, as in `JPY=0.0067`. Amounts are then converted."""
    status: Annotated[dict[str, Literal["on", "off"]], BeforeValidator(_pairs)] = Field({})
    """What a status of your own means, as in `Parked=off`."""
    repeats: Literal["add", "latest"] | None = None
    """What to do with rows of one ad and day that no column tells apart. By default, what their figures show."""
    year: int | None = Field(None, ge=1990, le=2200)
    """That of a report's last day, if it has months and days but no year."""
    country: Annotated[str, AfterValidator(_known_country)] | None = None
    """Whose public holidays a daily report follows, such as `US`, or `DE-BY` for one region."""
    calendar: Any = None
    """Your own sales, past and future: a table with `start` and `end`, and perhaps a `name` and a `lift`."""
    timezone: TimeZone | None = None
    """Where days begin. Tencent's files are in Asia/Shanghai, and a log of your own must say."""
    encoding: str | None = None
    """That of every text file, such as `shift_jis`. By default UTF-8, UTF-16 or Windows-1252, as each file shows."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for files in which every number could be read both ways."""
    day_first: bool | None = None
    """Whether 01/02/2026 is in February, for files in which no date shows it."""
    parts: Annotated[tuple[Part, ...], BeforeValidator(several)] = get_args(Part)
    """What to try. Leave some out to see what they add."""
    blend: Literal["validated", "winner"] = "validated"
    """Weigh trees, network and rules from rolling origins, or 3:3:4 with new ads by trees alone."""
    vector_dim: int = Field(16, ge=2, le=256)
    """The width of Word2Vec and DeepWalk vectors. The winner's was 64."""
    maps: int = Field(16, ge=2, le=512, multiple_of=2)
    """The CIN's maps in each layer. The winner's were 128."""
    hidden: int = Field(128, ge=2, le=4096)
    """The first layer of the network's MLP; the second is half. The winner's was 1,024."""
    seed: int = Field(0, ge=0, lt=2**31 - 1000)
    """Seeds every random choice."""
    threads: int | None = Field(None, ge=1, le=1024)
    """By default, one for each core."""

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """Those that the user named, by role."""
        given = {role: names for role in COLUMNS if (names := getattr(self, role)) is not None}
        return {role: (names,) if isinstance(names, str) else names for role, names in given.items()}
