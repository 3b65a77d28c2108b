"""Pickles of format 1, such as those of scikit-learn estimators, look for `adcast.pipeline.pipeline.Pipeline`."""

import sys

from adcast.click import pipeline

sys.modules[f"{__name__}.pipeline"] = pipeline
