"""Each treatment's difference from the control, and its robust standard error, by statsmodels' least squares."""

import json
import sys

import pandas as pd
import statsmodels.api as sm

asked = json.loads(sys.argv[1])
test = pd.read_csv(asked["path"])
arms = pd.get_dummies(test[asked["group"]], dtype=float).drop(columns=asked["control"])
rows = []
for outcome in asked["outcomes"]:
    fit = sm.OLS(test[outcome], sm.add_constant(arms)).fit(cov_type="HC2")
    rows += [
        {"treatment": arm, "outcome": outcome, "peer_effect": fit.params[arm], "peer_error": fit.bse[arm]}
        for arm in arms
    ]
print(json.dumps(rows))
