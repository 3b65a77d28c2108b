"""Raw files, frames and dicts to Rows.

From the bottom up: `cells` reads one value, `readers` and `source` yield chunks of cells, and the two parsers make Rows
of chunks and of dicts. `join` adds side tables, `inference` works a schema out, and `labels` labels the rows, which
`dataset` then keeps.
"""
