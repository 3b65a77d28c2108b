"""Tracing and replay: the kernels that some Python code calls are recorded once, and then run in one compiled call.

On a few rows, the Python between kernels takes longer than the kernels do. `tracing.py` runs that Python once, on
stand-ins for its arrays, and writes each call on a `Tape`. `native.py` replays the tape. The kernels are the very ones
that files and training use, and nothing is compiled for a particular model.
"""
