"""Features add columns to Rows; views turn Rows into a Batch."""

from adcast.core.saved import saved_in

for _module, _tags in {
    "clock": "clock",
    "crosses": "crosses binned",
    "histories.given": "histories history.items history.crowd",
    "histories.logged": "logged_histories history.past",
    "lists": "lengths tfidf",
    "count_encoding": "counts recency distinct",
    "target_encoding": "rates",
}.items():
    saved_in(f"adcast.features.{_module}", *_tags.split())
