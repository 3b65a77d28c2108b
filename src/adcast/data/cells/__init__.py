"""Raw cells to keys, numbers, times, lists and labels.

Each kind has one definition, a function of one value, which is all that a dict needs. Columns take a
Polars shortcut for plainly written cells, and hand the distinct rest to that same function.
"""
