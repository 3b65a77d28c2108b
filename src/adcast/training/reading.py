"""Step one: from the user's data to a dataset that is worth learning from."""

from adcast.data.dataset import Dataset
from adcast.data.join import joins_of
from adcast.data.labels.labelling import Reading
from adcast.data.source import Data, Source
from adcast.training.checks import check_amounts, check_learnable
from adcast.training.leakage.screening import without_leaks
from adcast.training.options.settings import TrainingOptions, require_label
from adcast.training.overlap import without_repeated_rows
from adcast.training.pending_labels import without_pending_labels


def read(data: Data, options: TrainingOptions, extras: tuple[str, ...] = ()) -> Dataset:
    """`extras` are columns to keep as they were written."""
    require_label(options)
    return without_leaks(checked(read_unchecked(data, options, extras)), options.known)


def checked(dataset: Dataset) -> Dataset:
    """With each row once and no label that has yet to be logged. Raises if there is nothing to learn."""
    dataset = without_pending_labels(without_repeated_rows(dataset))
    check_learnable(dataset)
    return dataset


def read_unchecked(data: Data, options: TrainingOptions, extras: tuple[str, ...] = ()) -> Dataset:
    source = Source.of(data, options.format, options.encoding)
    dataset = Dataset.infer(source, joins_of(options.join, options.encoding), options, extras)
    check_amounts(dataset, options.type)
    return dataset


def read_valid(like: Dataset, options: TrainingOptions, extras: tuple[str, ...] = ()) -> Dataset:
    """The user's own validation data, under the schema of the training data."""
    source = Source.of(options.valid, options.format, options.encoding)
    reading = Reading(options.clicks, extras=extras, encoding=options.encoding)
    return Dataset.read(source, like.schema, like.sides, reading)
