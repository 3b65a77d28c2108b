"""Cosine similarity, logistic regression and cross-fitted CatBoost, each ranking the users who are not seeds."""

import json
import sys

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize, scale

job = json.loads(sys.argv[1])
users = pd.read_csv(job["users"], keep_default_na=False).set_index("uid")
numbers = users.select_dtypes("number")
matrix = np.hstack((scale(numbers), pd.get_dummies(users.drop(columns=numbers.columns))))
directions = {
    "cosine": normalize(matrix),
    "cosine, centred": normalize(scale(matrix, with_std=False)),
    "cosine, standardised": normalize(scale(matrix)),
}
categories = [name for name in users if name not in numbers]


def cross_fitted(is_seed: np.ndarray) -> np.ndarray:
    scores = np.empty(len(users))
    for fit, held in StratifiedKFold(5, shuffle=True, random_state=0).split(users, is_seed):
        model = CatBoostClassifier(150, 0.1, 4, one_hot_max_size=64, verbose=0, allow_writing_files=False)
        scores[held] = model.fit(users.iloc[fit], is_seed[fit], categories).predict_proba(users.iloc[held])[:, 1]
    return scores


results = []
for seeds in job["draws"]:
    is_seed = users.index.isin(seeds)
    scores = {name: unit @ unit[is_seed].mean(axis=0) for name, unit in directions.items()} | {
        "logistic": LogisticRegression(max_iter=300).fit(matrix, is_seed).decision_function(matrix),
        "CatBoost": cross_fitted(is_seed.astype(int)),
    }
    results.append(
        {n: users.index[~is_seed][np.argsort(-s[~is_seed])[: job["size"]]].tolist() for n, s in scores.items()}
    )
print(json.dumps(results))
