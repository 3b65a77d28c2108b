"""Linear models and factorisation machines, as Numba kernels: Hogwild among threads, local SGD among machines."""
