"""One network in each file, with its options. A line in `models/registry.py` gives it its name.

A file here takes PyTorch from `neural/deferred.py`, and never imports it. In the equations:

    E       (rows, fields, dim)    a vector for each field: its id's, or the weighted sum of a list's
    e       (rows, fields x dim)   E, flattened
    linear  (rows,)                the sum of one weight for each id
    MLP                            layers of a linear map, batch norm, ReLU and dropout
    *                              the product of two vectors, element by element

The model adds a constant to each logit: the score that does best with no knowledge of the row.
"""
