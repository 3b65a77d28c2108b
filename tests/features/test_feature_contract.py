"""What every feature must do. A feature is covered by being in the registry, and is trained with its examples."""

import collections
import copy
import functools
import inspect

import numpy as np
import polars as pl
import pytest
from helpers import assert_same_scores, click_log, train

import adcast
from adcast.core.io import storage
from adcast.core.stream import Stream
from adcast.features.base import Features
from adcast.features.registry import feature_classes
from adcast.models.registry import MODEL_NAMES, model_class
from adcast.training.options.settings import TrainingOptions, read_settings
from adcast.training.planning.features import build_features
from adcast.training.planning.histories import with_histories
from adcast.training.planning.survey import Survey
from adcast.training.reading import read_unchecked
from adcast.training.splitting import split

FEATURES = feature_classes()
each_feature = pytest.mark.parametrize("tag", FEATURES)

# These have no options of their own. Planning adds them where the data calls for them.
BY_PLANNING = {
    "clock": {"crosses": "hour(time)*ad"},
    "binned": {"crosses": "ad*price"},
    "histories": {"histories": "seen:ad"},
    "logged_histories": {"user": "user", "item": "ad"},
}


def log_of(rows, seed=0):
    """The columns that examples may name: user, ad, site_id, price, quality, tags and time."""
    random = np.random.default_rng(seed)
    return (
        click_log(rows, seed)
        .with_columns(
            user=pl.Series([f"u{number}" for number in random.integers(30, size=rows)]),
            quality=random.random(rows).round(2),
            seen=pl.Series([[f"b{number}" for number in row] for row in random.integers(12, size=(rows, 3))]),
            time=1_767_225_600 + 600 * (seed * 1000 + pl.int_range(rows)),
        )
        .drop("truth")
    )


LOG, LATER = log_of(400), log_of(50, seed=1)


def example_of(tag):
    if tag in BY_PLANNING:
        return BY_PLANNING[tag]
    fields = FEATURES[tag].options_type.model_fields
    return {name: field.examples[0] for name, field in fields.items() if field.examples}


@functools.cache
def trained(tag):
    return train(LOG, "lightgbm", trees=5, refit=False, **example_of(tag))


def planned(tag, log=LOG):
    """Unfitted features up to the last of this kind, and the log's rows."""
    settings = read_settings({"label": "click", "model": "lr"} | example_of(tag))
    dataset = read_unchecked(log, settings)
    steps = build_features(with_histories(Survey(dataset, split(dataset, settings), settings)), settings).steps
    last = next(place for place in reversed(range(len(steps))) if type(steps[place]) is FEATURES[tag])
    return Features(steps[: last + 1]), dataset.rows.spool()


def fitted_columns(features, rows, chunk=1000):
    extended = copy.deepcopy(features).fit(Stream(lambda: rows.chunks(chunk))).spool()
    return extended.select(features.steps[-1].adds)


def assert_same_columns(first, second):
    np.testing.assert_array_equal(first.keys, second.keys)
    np.testing.assert_allclose(first.numbers, second.numbers, rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(first.lists.values, second.lists.values)
    np.testing.assert_allclose(first.lists.weights, second.lists.weights, rtol=1e-6)


@each_feature
def test_it_says_what_it_is(tag):
    described = inspect.getdoc(FEATURES[tag])
    assert all(part in described for part in (" = ", "Shapes:", "Source:"))


@each_feature
def test_it_adds_the_columns_that_it_names_and_says_what_they_came_from(tag):
    features, rows = planned(tag)
    extended = features.fit(Stream(rows.chunks)).spool()
    layout, step = extended.layout, features.steps[-1]
    widths = extended.keys.shape[1], extended.numbers.shape[1], extended.lists.width
    assert widths == (len(layout.categories), len(layout.numbers), len(layout.lists))
    assert step.adds.names and {column.name for column in step.derived} == set(step.adds.names)
    assert all(column.sources and set(column.sources) <= set(layout.names) for column in step.derived)


@each_feature
def test_the_edges_of_chunks_do_not_matter(tag):
    features, rows = planned(tag)
    assert_same_columns(fitted_columns(features, rows, chunk=37), fitted_columns(features, rows))


@each_feature
@pytest.mark.filterwarnings("ignore:no histories are built")
@pytest.mark.parametrize("log", [LOG, LOG.drop("time")], ids=["timed", "untimed"])
def test_a_rows_own_label_does_not_leak_into_its_columns(tag, log):
    try:
        features, rows = planned(tag, log)
    except (adcast.AdcastError, StopIteration):
        assert "time" not in log.columns
        pytest.skip("it is not made without a time column")
    outcomes, row = rows.outcomes.copy(), slice(200, 201)
    outcomes[row] = 1 - outcomes[row]
    flipped = rows.labelled(outcomes, rows.weight)
    assert_same_columns(fitted_columns(features, flipped).take(row), fitted_columns(features, rows).take(row))


@each_feature
def test_frames_and_single_rows_agree_even_on_missing_and_unseen_values(tag):
    model = trained(tag)
    assert FEATURES[tag] in map(type, model.scorer.features.steps)
    odd = [dict.fromkeys(LATER.columns), LATER.row(0, named=True) | {"user": "new", "ad": "new", "tags": "new"}]
    rows = pl.concat([LATER.head(5), pl.DataFrame(odd, schema=LATER.schema)])
    scores = model.predict(rows)
    assert np.isfinite(scores).all()
    assert_same_scores([model.predict(row) for row in rows.to_dicts()], scores)


@each_feature
def test_it_is_the_same_after_a_reload(tag, tmp_path):
    features, rows = planned(tag)
    first, later = rows.take(slice(300)), rows.take(slice(300, None))
    features.fit(Stream(first.chunks)).spool()
    storage.write(features, tmp_path / "features")
    loaded, _ = storage.read(tmp_path / "features")
    assert_same_columns(loaded.extend(later), features.extend(later))
    assert_same_columns(*(own.update(Stream(later.chunks)).spool() for own in (loaded, features)))
    assert_same_columns(loaded.extend(later), features.extend(later))


def test_no_option_of_a_feature_has_the_name_of_another():
    own = {kind.options_type for kind in FEATURES.values() if kind.options_type}
    of_features = {name for options in own for name in options.model_fields}
    declared = (name for base in TrainingOptions.__mro__ for name in inspect.get_annotations(base))
    assert [name for name, count in collections.Counter(declared).items() if count > 1 and name in of_features] == []
    assert not of_features & {name for model in MODEL_NAMES for name in model_class(model).options_type.model_fields}


@pytest.mark.parametrize(
    "options",
    [{"terms": 5}, {"components": 2, "tfidf": "tags"}, {"smoothing": 3}, {"history_length": 5}, {"traits": "site_id"}],
    ids=str,
)
def test_an_option_of_a_feature_that_is_not_made_is_refused(options):
    with pytest.raises(adcast.AdcastError, match=f"option {next(iter(options))} (has|would have) no effect"):
        train(click_log(100), **options)
