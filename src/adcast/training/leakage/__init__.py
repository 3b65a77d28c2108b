"""Target leakage: columns that are not known when a row is scored, and so are left out of training.

`names` tells what a column's name says, `evidence` what its values show, and `screening` acts on both.
"""
