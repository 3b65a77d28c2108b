"""What is wrong with a data set, found before the work of training. `reading.read` runs these checks."""

from collections.abc import Collection, Iterator

import numpy as np

from adcast.core.arrays import Array
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.findings import warn
from adcast.core.rows import CHUNK_ROWS, Rows
from adcast.core.schema import Schema, find_name
from adcast.core.stream import sample_of
from adcast.data.dataset import Dataset
from adcast.data.inference.infer import words_of
from adcast.metrics.scores import auc
from adcast.training.aftermath import later_outcomes

_GIVES_AWAY = 0.99  # of AUC: no honest column tells a click so well alone
_FEWEST_OF_A_CLASS = 10  # with fewer, chance gives such an AUC
_FEWEST_AMOUNTS = 50
_SAMPLE_ROWS = 20_000
_SPREAD_OF_A_FAIR_CHUNK = (
    0.1  # labels that vary this much, as a 1% click rate does, need no rows beyond the first chunk
)
_CORRELATION_POWER = 8  # an honest column is often close to an amount, so only a correlation near 0.999 counts
# Words of a report's columns that follow from its clicks.
_RESULTS = {"ctr", "cpc", "cpa", "cvr", "roas", "cost", "spend", "spent", "conv", "conversions", "revenue"}


def check_learnable(data: Dataset) -> None:
    for place, target in enumerate(data.schema.targets):
        if not data.known(place).any():
            raise AdcastError(f"no row of {data.name} has a label in {quoted(target.column)}")
        _check_varies(data.for_label(place))
    if not data.schema.inputs.names:
        dropped = ", ".join(f"{quoted(column.name)} ({column.dropped})" for column in data.schema.columns[:12])
        raise AdcastError(f"{data.name} has no column to learn from" + (f"; left out: {dropped}" if dropped else ""))


def _check_varies(data: Dataset) -> None:
    target, labels = data.schema.target, data.labels[data.weights > 0]
    if not len(labels):
        raise AdcastError(f"every row of {data.name} has a weight of zero")
    if labels.min() == labels.max():
        what = "value" if target.objective != "binary" else f"class ({'positive' if labels[0] else 'negative'})"
        hint = f"; no label is {quoted(target.positive)}" if target.positive and not labels[0] else ""
        raise AdcastError(f"column {quoted(target.column)} has one {what} only, so there is nothing to learn{hint}")


def warn_of_odd_amounts(data: Dataset, declared: Collection[str]) -> None:
    """Among several labels, numbers make an amount, though they may be a yes/no label with a fault or its own codes."""
    for place, target in enumerate(data.schema.targets if data.schema.others else ()):
        if target.objective == "binary" or find_name(target.column, declared):
            continue
        values = data.for_label(place).labels[data.known(place)]
        odd = values[(values != 0) & (values != 1)]
        if len(odd) and (len(odd) < np.count_nonzero(values == 1) or set(np.unique(values)) == {1, 2}):
            warn(
                f"label {quoted(target.column)} is learned as an amount, since it holds "
                f"{odd[0]:g}; if that is meant, pass --type {target.column}=number"
            )


def warn_of_giveaways(data: Dataset) -> None:
    results = [name for name in data.schema.inputs.numbers if _RESULTS.intersection(words_of(name))]
    if data.schema.target.trials and results:
        warn(f"{listing(results)} may follow from the clicks; pass --ignore for what is not known beforehand")
    told: set[str] = set()
    for place in range(len(data.schema.targets)):
        one = data.for_label(place)
        for name, warning in _suspects(_sample(one), one.schema, several=bool(data.schema.others)):
            if name not in told:
                warn(warning)
                told.add(name)


def _suspects(sample: Rows, schema: Schema, several: bool) -> Iterator[tuple[str, str]]:
    """Columns that may not be known before the event, each with a warning."""
    label = quoted(schema.target.column) if several else "the label"
    for name, strength in separations(sample, schema).items():
        if strength >= _GIVES_AWAY:
            advice = f"if it is not known before the event, pass --ignore {name}"
            yield name, f"column {quoted(name)} alone gives {label} away ({strength:.3f} of 1); {advice}"
    for name, evidence in ({} if schema.target.trials else later_outcomes(sample, schema)).items():
        advice = f"if it is not known before the event, pass --ignore {name}, or predict it as a further --label"
        yield name, f"column {quoted(name)} looks like another outcome of the same event: {evidence}; {advice}"


def separations(sample: Rows, schema: Schema) -> dict[str, float]:
    """How well each column alone tells the label: its AUC, or for amounts, its rank correlation."""
    inputs = schema.inputs
    if schema.target.objective != "binary":
        return {name: _rank_correlation(sample.number_column(name), sample.label) for name in inputs.numbers}
    if min(sample.label.sum(), (1 - sample.label).sum()) < _FEWEST_OF_A_CLASS:
        return {}
    found = {name: _auc_of_rates(sample.key_column(name), sample.label) for name in inputs.categories}
    for name in inputs.numbers:
        values = sample.number_column(name)
        known = np.isfinite(values)
        for filler in [np.inf] if known.all() else [-np.inf, np.inf]:  # missing values may lie at either end
            strength = 0.5 + abs(auc(np.where(known, values, filler), sample.label) - 0.5)
            found[name] = max(found.get(name, 0), strength)
    for name in inputs.lists:
        found[name] = _auc_of_rates(sample.lists.lengths[:, sample.layout.lists.index(name)], sample.label)
    return found


def _sample(data: Dataset) -> Rows:
    """Of the rows that count."""
    is_fair = data.labels[:CHUNK_ROWS].std() > _SPREAD_OF_A_FAIR_CHUNK
    rows = data.rows.head(1) if is_fair else data.rows
    return sample_of(rows.where(lambda chunk: chunk.weight > 0), size=_SAMPLE_ROWS)


def _auc_of_rates(values: Array, labels: Array) -> float:
    """Each half of the rows is scored by the other half's rates."""
    _, codes = np.unique(values, return_inverse=True)
    half = np.random.default_rng(0).integers(2, size=len(codes))
    own, other = 2 * codes + half, 2 * codes + 1 - half
    size = 2 * codes.max() + 2
    rates = (np.bincount(own, labels, size) + labels.mean()) / (np.bincount(own, minlength=size) + 1)
    return auc(rates[other], labels)


def _rank_correlation(values: Array, labels: Array) -> float:
    first, second = (np.searchsorted(np.sort(part), part) for part in (values, labels))
    if len(values) < _FEWEST_AMOUNTS or not (first.any() and second.any()):
        return 0.0
    return abs(float(np.corrcoef(first, second)[0, 1])) ** _CORRELATION_POWER
