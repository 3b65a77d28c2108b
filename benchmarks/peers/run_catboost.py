"""CatBoost at its defaults, told the column kinds, and stopped early on 15% of the training rows."""

import json
import sys
import time

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier

job = json.loads(sys.argv[1])
train, test = (pd.read_parquet(job[part]) for part in ("train", "test"))
labels = train.pop("label")
order = np.arange(len(train)) if job["ordered"] else np.random.default_rng(0).permutation(len(train))
fit, held = np.split(order, [int(0.85 * len(train))])
categories = [name for name in train if not pd.api.types.is_numeric_dtype(train[name])]

started = time.perf_counter()
model = CatBoostClassifier(cat_features=categories, verbose=0, allow_writing_files=False, **job["options"])
model.fit(train.iloc[fit], labels.iloc[fit], eval_set=(train.iloc[held], labels.iloc[held]), early_stopping_rounds=50)
result = {"seconds": time.perf_counter() - started, "trees": model.tree_count_}
np.save(job["scores"], model.predict_proba(test[train.columns])[:, 1])
model.save_model(job["model"])
print(json.dumps(result))
