"""Makes other libraries' idle threads sleep. Each library reads its setting once, as it is loaded.

By default they spin for milliseconds. On a shared machine that takes the core from the very thread that they wait for.
"""

import os

_SETTINGS = {
    "OMP_WAIT_POLICY": "PASSIVE",  # OpenMP, under LightGBM, XGBoost and PyTorch
    "GOMP_SPINCOUNT": "300",  # a few microseconds, within which most waits between two parallel loops end
    "OPENBLAS_THREAD_TIMEOUT": "12",  # two to this power, in clock cycles
}

if _SETTINGS.keys().isdisjoint(os.environ):  # a user who has set one has chosen for themselves
    os.environ.update(_SETTINGS)
