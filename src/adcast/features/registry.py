"""Every feature, by its saved tag. A module is imported when its feature is first wanted.

To add a feature, write its file and give it a line in `_MODULES`. The fields of its `options_type` become options of
training, and `tests/features/test_feature_contract.py` finds it.
"""

from adcast.core.saved import class_tagged, saved_in
from adcast.features.base import Feature

# In the order in which they are applied.
_MODULES = {
    "clock": "clock",
    "binned": "crosses",
    "lengths": "lists",
    "tfidf": "lists",
    "crosses": "crosses",
    "counts": "count_encoding",
    "rates": "target_encoding",
    "recency": "count_encoding",
    "distinct": "count_encoding",
    "histories": "histories.given",
    "logged_histories": "histories.logged",
}

for _tag, _module in _MODULES.items():
    saved_in(f"adcast.features.{_module}", _tag)


def feature_classes() -> dict[str, type[Feature]]:
    return {tag: class_tagged(tag) for tag in _MODULES}
