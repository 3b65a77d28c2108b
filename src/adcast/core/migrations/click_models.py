"""The migrations of a `TrainedModel`, which is what `train` and `lookalike` save."""

from adcast.core.migrations.manifest import Fields, Manifest, Rules, rewritten, tagged
from adcast.core.personal import is_like_a_name, may_show

_OF_AN_OUTCOME = ("scorer", "record", "plan", "standardisation", "sampling", "waiting")


def _model_from_1(fields: Fields) -> Manifest:
    """Its `scaling` becomes its `standardisation` and its `sampling`. It kept no hashes of its rows."""
    scaling = fields.pop("scaling")["fields"]
    fields["sampling"] = tagged("negative_sampling", {"share": scaling.pop("negatives")})
    fields["standardisation"] = tagged("standardisation", scaling)
    return tagged("pipeline", fields)


def _model_from_2(fields: Fields) -> Manifest:
    """The first label's parts were fields of the model itself, beside the `others`."""
    first = tagged("outcome", {name: fields.pop(name) for name in _OF_AN_OUTCOME if name in fields})
    fields["outcomes"] = [_with_scale_of_rates(first), *fields.pop("others", [])]

    latest_time = first["fields"]["record"]["fields"].get("latest_time")
    learned = fields.get("learned") or tagged("learned_rows", {"blind_until": latest_time})
    fields["learned"] = tagged("learned_rows", learned["fields"] | {"present": latest_time})

    _drop_personal_values(fields["reference"]["fields"], fields["schema"]["fields"]["time"])
    return tagged("pipeline", fields)


def _with_scale_of_rates(outcome: Manifest) -> Manifest:
    """In a model of one label, a target encoding summed standardised amounts, so it has to go on doing that."""
    standardisation = outcome["fields"]["standardisation"]["fields"]

    def scaled(fields: Fields) -> Manifest:
        if len(fields["targets"]["tuple"]) == 1:
            fields |= {name: standardisation[name] for name in ("centre", "spread")}
        return tagged("rates", fields)

    outcome["fields"]["scorer"] = rewritten(outcome["fields"]["scorer"], {"rates": scaled})
    return outcome


def _drop_personal_values(reference: Fields, time: str | None) -> None:
    """Who shared a common value can no longer be counted, so only its column's name can clear it."""
    common = [
        [name, [text for text in texts if name == time or (may_show(name, text) and not is_like_a_name(text))]]
        for name, texts in reference.get("common_values", {"dict": []})["dict"]
    ]
    reference["common_values"] = {"dict": common}


def _record_from_2(fields: Fields) -> Manifest:
    findings = [tagged("finding", {"level": "choice", "message": choice}) for choice in fields.pop("choices", [])]
    return tagged("record", fields | {"findings": findings})


def _schema_from_2(fields: Fields) -> Manifest:
    others = fields.pop("others", {"tuple": []})["tuple"]
    fields["targets"] = {"tuple": [fields.pop("target"), *others]}
    return tagged("schema", fields)


def _rates_from_2(fields: Fields) -> Manifest:
    """There was one class for a single label, and another for several."""
    only = tagged("target", {"objective": "binary" if fields.pop("binary", True) else "regression"})
    return tagged("rates", {"targets": {"tuple": [only]}} | fields)


def _hash_sample_from_2(fields: Fields) -> Manifest:
    return tagged("hash_sample", fields | {"most_counted": 3})


RULES: Rules = {
    1: {"pipeline": _model_from_1},
    2: {
        "pipeline": _model_from_2,
        "record": _record_from_2,
        "schema": _schema_from_2,
        "rates": _rates_from_2,
        "outcome_rates": _rates_from_2,
        "hash_sample": _hash_sample_from_2,
    },
}
