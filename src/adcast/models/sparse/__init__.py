"""Linear models and factorisation machines, as lock-free Numba kernels."""
