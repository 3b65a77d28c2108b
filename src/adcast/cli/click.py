"""The commands of click prediction."""

import adcast
from adcast.cli import flags, show


def inspect(
    data: flags.Data,
    label: flags.Label = None,
    time: flags.Time = None,
    weight: flags.Weight = None,
    group: flags.Group = None,
    join: flags.Join = None,
    ignore: flags.Ignore = None,
    type: flags.Type = None,
    positive: flags.Positive = None,
    objective: flags.Objective = None,
    format: flags.Format = None,
    config: flags.Config = None,
    set: flags.Set = None,
    json: flags.Json = False,
) -> None:
    """Show how data would be read, or what a model holds."""
    options = flags.options_of(locals(), "data", "json")
    found = adcast.inspect(data[0] if len(data) == 1 else data, **options)
    (show.as_json if json else show.inspection)(found)


def train(
    data: flags.Data,
    output: flags.Output,
    label: flags.Label = None,
    model: flags.ModelName = None,
    valid: flags.Valid = None,
    time: flags.Time = None,
    weight: flags.Weight = None,
    group: flags.Group = None,
    join: flags.Join = None,
    ignore: flags.Ignore = None,
    type: flags.Type = None,
    positive: flags.Positive = None,
    objective: flags.Objective = None,
    format: flags.Format = None,
    config: flags.Config = None,
    set: flags.Set = None,
    time_limit: flags.TimeLimit = None,
    seed: flags.Seed = None,
    threads: flags.Threads = None,
    device: flags.Device = None,
) -> None:
    """Train a model, and save it as one file."""
    options = flags.options_of(locals(), "data", "output")
    flags.check_output(output, [*data, *filter(None, [valid])])
    pipeline = adcast.train(data, **options)
    pipeline.save(output)
    show.training(adcast.inspect(pipeline))
    print(f"saved {output}")


def predict(
    model: flags.Model,
    data: flags.Data,
    output: flags.Output,
    keep: flags.Keep = None,
    join: flags.Refresh = None,
    threads: flags.Threads = None,
) -> None:
    """Write a score for each row, in the rows' order."""
    from adcast.core.threads import limit

    flags.check_output(output, [*data, str(model)])
    with limit(threads):
        adcast.load(model).join(join).write_scores(data, output, keep or ())
    print(f"saved {output}")


def evaluate(
    model: flags.Model,
    data: flags.Data,
    json: flags.Json = False,
    join: flags.Refresh = None,
    threads: flags.Threads = None,
) -> None:
    """Measure a model on labelled rows."""
    from adcast.core.threads import limit

    with limit(threads):
        metrics = adcast.load(model).join(join).evaluate(data)
    (show.as_json if json else show.metrics)(metrics)
