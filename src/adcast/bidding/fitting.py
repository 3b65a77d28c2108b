"""Fitting a market to a log, and updating it. The log becomes yes/no examples, which train as a click model does."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcast.bidding.auctions import AuctionColumns, AuctionKind, Auctions
from adcast.bidding.bands import BAND_COLUMNS, PriceBands
from adcast.bidding.landscape import Landscape
from adcast.bidding.logs import AuctionLog
from adcast.bidding.model import HazardModel, MarketModel
from adcast.bidding.traffic import Traffic
from adcast.core.compact.rows import compacted
from adcast.core.errors import AdcastError, listing, quoted, suggestion
from adcast.core.findings import Finding, collected, note, warn
from adcast.core.io.progress import progress
from adcast.core.rows import Rows
from adcast.core.schema import Schema, Target, find_name
from adcast.core.stream import Stream
from adcast.data.cells.times import STEPS
from adcast.data.dataset import Dataset
from adcast.data.join import joins_of
from adcast.data.source import Data, Source
from adcast.scoring.learned import LearnedRows
from adcast.scoring.model import TrainedModel
from adcast.training import steps, updating
from adcast.training.leakage import names
from adcast.training.leakage.screening import LEAKS, leaks_in, without_leaks
from adcast.training.options.settings import Settings, read_settings

MOST_RECENT = 100_000  # auctions that a market keeps for pacing: they give a win rate within a third of a percent
_FEWEST_FOR_FEATURES = 100  # wins; fewer cannot show how prices differ
_FEW_ABOVE = 0.01  # of an update's prices may pass the highest band with no warning
_NARROW_BIDS = 1.2  # the ratio of high bids to low ones
_EXAMPLE_CHUNK = 8192  # auctions, each of which becomes several rows
_LABEL = Target("(won in band)")
# Options of training that speak of a label, or of rows that are not auctions.
_NOT_FOR_A_MARKET = (
    *("label", "positive", "objective", "quantile", "trials", "clicks", "window", "weight", "valid", "position"),
    *("user", "item", "group", "negatives_kept", "cluster"),
)


def settings_of(given: Mapping[str, Any]) -> Settings:
    if refused := [name for name in _NOT_FOR_A_MARKET if given.get(name) is not None]:
        raise AdcastError(f"a market has no option {listing(refused)}")
    return read_settings(given)


def read_log(
    data: Data, columns: AuctionColumns, kind: AuctionKind | None, settings: Settings
) -> tuple[AuctionLog, AuctionColumns]:
    """The log, and its columns' names as it spells them."""
    source = Source.of(data, settings.format, settings.encoding)
    header = source.sample()[0].frame.columns
    spelled = {}
    for role, name in vars(columns).items():
        spelled[role] = name and find_name(name, header)
        if name and not spelled[role]:
            raise AdcastError(f"{source.name} has no {role} column {quoted(name)}; {suggestion(name, header)}")
    columns = AuctionColumns(**spelled)
    # A bid is the question, and so is never a feature, under whatever name the log has another.
    ignored = [*columns.not_features, *(name for name in header if names.is_a_bid(name) and name != columns.floor)]
    floor = {columns.floor: "number"} if columns.floor else {}
    declared = settings.but(ignore=(*settings.ignore, *ignored), type=settings.type | floor)
    features = Dataset.infer(source, joins_of(settings.join, settings.encoding), declared)
    if columns.floor:  # with every digit, since bids are compared with it
        exact = (
            replace(one, bits=64, dropped=None) if one.name == columns.floor else one for one in features.schema.columns
        )
        features = replace(features, schema=replace(features.schema, columns=tuple(exact)))
    return AuctionLog.beside(features, source, columns, kind, settings.reading()), columns


def fitted(
    log: AuctionLog,
    columns: AuctionColumns,
    cpm: bool,
    values: TrainedModel | None,
    settings: Settings,
    features: bool = True,
) -> MarketModel:
    """Without `features`, it learns only the prices of the log as a whole."""
    log, learned = log.unlearned(LearnedRows())
    auctions, name = log.auctions, log.features.name
    if not (auctions.won.any() and auctions.highest > 0):
        raise AdcastError(f"no auction of {name} was won at a price above zero, so it shows nothing of the market")
    if not auctions.shows_prices and auctions.won.all():
        raise AdcastError(f"{name} has only wins that paid their own bids, which show no prices; add the lost auctions")
    landscape = Landscape.of(auctions)
    _tell_limits(auctions, landscape, name)
    dataset = _known_beforehand(log, columns, settings) if features else _without_features(log.features, columns)
    hazard = None
    if set(dataset.schema.inputs.names) - {columns.floor} or (features and auctions.floor.any()):
        bands = PriceBands.of(auctions, landscape)
        examples = _examples(dataset, auctions, bands, landscape)
        if min(auctions.won.sum(), np.count_nonzero(examples.labels == 0)) >= _FEWEST_FOR_FEATURES:
            hazard = HazardModel(bands, steps.train_on(examples, settings, settings.deadline()))
        else:
            note(f"{name} has too few auctions to show how prices differ, so every request gets those of the whole")
    if hazard is None:
        dataset = _without_features(dataset, columns)
    return MarketModel(
        columns=replace(columns, click=None),
        auction=log.kind,
        cpm=cpm,
        schema=_of_requests(dataset.schema),
        format=settings.format,
        sides=dataset.sides if hazard else [],
        landscape=landscape,
        recent=_sample(auctions),
        traffic=_traffic(log),
        hazard=hazard,
        values=values,
        rows=len(log),
        learned=learned,
    )


def updated(model: MarketModel, log: AuctionLog, force: bool, findings: Sequence[Finding]) -> MarketModel:
    log, learned = (log, model.learned) if force else log.unlearned(model.learned)
    if log.auctions.won.any() and log.auctions.shows_prices != model.recent.shows_prices:
        raise AdcastError(f"{log.features.name} is of another kind of auction than the market's own log; fit anew")
    recent = Auctions.chain([model.recent, _sample(log.auctions)]).take(slice(-MOST_RECENT, None))
    landscape, hazard = Landscape.of(recent), model.hazard
    if hazard:
        if np.mean(log.auctions.price > (top := hazard.bands.tops[-1])) > _FEW_ABOVE:
            warn(f"the market tells requests apart only up to a price of {top:g}; to learn higher ones, fit it anew")
        examples = _examples(log.features, log.auctions, hazard.bands, landscape, hazard.trained.schema)
        if len(examples):
            hazard = replace(hazard, trained=updating.updated(hazard.trained, examples, findings))
    traffic = _traffic(log)
    return replace(
        model,
        landscape=landscape,
        recent=recent,
        traffic=traffic if traffic.has_shape or not model.traffic.per_second else model.traffic,
        hazard=hazard,
        rows=model.rows + len(log),
        learned=learned,
    )


def _tell_limits(auctions: Auctions, landscape: Landscape, name: str) -> None:
    if not np.isnan(auctions.price).any() and auctions.won.all():
        note(f"{name} holds only wins, so its prices are those of auctions that were won, and the market may be dearer")
    elif landscape.win_rates[-1] < 1:
        share, top = 1 - landscape.win_rates[-1], landscape.prices[-1]
        note(f"about {share:.0%} of prices are above {top:g}, the highest bid; nothing more is known of them")
    if not auctions.shows_prices and auctions.bid_spread < _NARROW_BIDS:
        warn(f"the bids in {name} hardly vary, so it cannot show what a lower bid would win; vary some at random")


def _known_beforehand(log: AuctionLog, columns: AuctionColumns, settings: Settings) -> Dataset:
    """Without the columns that give away the result, or that are named like one, such as a click."""
    features, auctions = log.features, log.auctions
    if not features.schema.inputs.names:
        return features
    results = auctions.won if not auctions.won.all() else auctions.price <= np.median(auctions.price)
    labelled = replace(
        features,
        schema=replace(features.schema, targets=(Target("won"),)),
        cache=features.cache.labelled(results[:, None], np.ones(len(log))),
    )
    known = (*settings.known, *filter(None, [columns.floor]))
    if len(leaks := leaks_in(labelled, known)) == len(features.schema.inputs.names):
        note(f"left out {listing(leaks)}, as not known before the auction")
        return _without_features(features, columns, LEAKS)
    screened = without_leaks(labelled, known) if leaks else labelled
    return replace(screened, schema=replace(screened.schema, targets=features.schema.targets), cache=features.cache)


def _without_features(dataset: Dataset, columns: AuctionColumns, reason: str = "not used") -> Dataset:
    schema = dataset.schema
    kept = (one if one.dropped or one.name == columns.floor else replace(one, dropped=reason) for one in schema.columns)
    return replace(dataset, schema=replace(schema, columns=tuple(kept), join_keys=(), pasts=()), sides=[])


def _of_requests(schema: Schema) -> Schema:
    """A request need not have the time, unless that is a feature."""
    columns = (replace(one, optional=True) if one.dropped else one for one in schema.columns)
    return replace(schema, columns=tuple(columns))


def _examples(
    features: Dataset, auctions: Auctions, bands: PriceBands, whole: Landscape, schema: Schema | None = None
) -> Dataset:
    """The rows of one auction share an `origin`, and so are held out together."""
    own = features.schema
    schema = schema or replace(own, columns=(*own.columns, *BAND_COLUMNS), targets=(_LABEL,))

    def chunks() -> Iterator[Rows]:
        count = 0
        for rows in features.cache.chunks(_EXAMPLE_CHUNK):
            examples = bands.examples(rows.select(own.layout), auctions.take(rows.index), whole, schema.layout)
            yield examples.but(index=count + np.arange(len(examples)))
            count += len(examples)

    cache = compacted(Stream(chunks))
    parts = [(features.name, len(cache))]
    return Dataset(features.name, schema, features.sides, cache, parts=parts, common_values=features.common_values)


def _sample(auctions: Auctions) -> Auctions:
    """In the order of time, with no times or clicks, which could tell who was shown an ad."""
    order = np.argsort(auctions.time, kind="stable")
    sample = auctions.take(order[np.linspace(0, len(order) - 1, min(len(order), MOST_RECENT)).astype(np.int64)])
    none: Any = np.full(len(sample), np.nan, np.float16)
    return replace(sample, time=none, click=none.copy())


def _traffic(log: AuctionLog) -> Traffic:
    schema = log.features.schema
    return Traffic.of(log.auctions.time) if schema.time and schema[schema.time].unit != STEPS else Traffic()


def fit_market(
    data: Data,
    columns: AuctionColumns,
    kind: AuctionKind | None,
    cpm: bool,
    values: TrainedModel | None,
    given: Mapping[str, Any],
) -> MarketModel:
    settings = settings_of(given)
    with collected() as findings, progress("fitting the market"), settings.applied():
        log, columns = read_log(data, columns, kind, settings)
        model = fitted(log.valued_by(values, data, settings.reading()), columns, cpm, values, settings)
    return replace(model, findings=list(findings))
