"""A saved CatBoost model, scoring in the quickest of its ways. Rows are made ready for it before the clock starts."""

import json
import sys
import time

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, FeaturesData

job = json.loads(sys.argv[1])
model = CatBoostClassifier().load_model(job["model"])
test = pd.read_parquet(job["test"])[model.feature_names_]
categories = [model.feature_names_[place] for place in model.get_cat_feature_indices()]
numbers = [name for name in test if name not in categories]
test.to_csv(job["as_text"], index=False)


def as_features_data(frame):
    return FeaturesData(
        np.ascontiguousarray(frame[numbers].to_numpy(np.float32)) if numbers else None,
        frame[categories].to_numpy(object) if categories else None,
        numbers or None,
        categories or None,
    )


WAYS = {
    "list": lambda frame: frame.to_numpy(object).tolist()[0] if len(frame) == 1 else frame.to_numpy(object).tolist(),
    "array": lambda frame: frame.to_numpy(object),
    "FeaturesData": as_features_data,
}


def quickest(batches: list) -> dict:
    found = []
    for way, prepare in WAYS.items():
        times = []
        for batch in list(map(prepare, batches)):
            started = time.perf_counter()
            model.predict(batch, prediction_type="RawFormulaVal", thread_count=1)
            times.append(time.perf_counter() - started)
        found.append({"way": way, "p50": 1e6 * np.median(times), "p99": 1e6 * np.quantile(times, 0.99)})
    return min(found, key=lambda one: one["p50"])


def file_seconds() -> float:
    started = time.perf_counter()
    rows = pd.read_csv(job["as_text"], dtype=dict.fromkeys(categories, str), engine="pyarrow")
    model.predict(rows.fillna(dict.fromkeys(categories, "")), prediction_type="Probability")
    return time.perf_counter() - started


result = {
    "one row": quickest([test.iloc[[row]] for row in range(job["rows"])]),
    "rank": quickest([test.iloc[row : row + job["candidates"]] for row in range(job["ranks"])]),
    "file": min(file_seconds() for _ in range(3)),
    "first row": test.head(1).to_numpy(object).tolist()[0],
}
print(json.dumps(result))
