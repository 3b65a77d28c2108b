"""Three kernels that do what a library could, each beside the best that public interfaces give, on Criteo-like rows.

If a gain here vanishes, delete the kernel.
"""

import numpy as np
import polars as pl
import polars_hash
import pyarrow as pa
from harness import report
from reading_speed import least_seconds
from xxhash import xxh3_64_intdigest

from adcast.core.compact.matrix import CodedMatrix, CodedSpool
from adcast.core.rows import CHUNK_ROWS
from adcast.core.schema import Column, Schema
from adcast.data.cells.spelling import Spelling
from adcast.data.record_parser import RecordParser

CATEGORIES, NUMBERS, DICTS = 26, 13, 2000

random = np.random.default_rng(0)
sizes = np.geomspace(3, 10**6, CATEGORIES).astype(int)
ids = (random.zipf(1.2, (CHUNK_ROWS, CATEGORIES)) % sizes * 2_654_435_761 % 2**32).T.tolist()
texts = pl.DataFrame({f"c{place}": [f"{id:08x}" for id in column] for place, column in enumerate(ids)})
numbers = pl.DataFrame({f"n{place}": random.random(CHUNK_ROWS) for place in range(NUMBERS)})


def compared(work: str, count: int, unit: str, own, public) -> dict:
    ours, theirs = (least_seconds(way) / count * {"ns": 1e9, "µs": 1e6}[unit] for way in (own, public))
    return {"work": f"{work}, {unit}", "own kernel": ours, "public interface": theirs, "gain": theirs / ours}


def dicts() -> list[dict]:
    """CPython's stable ABI and XXH3 in a kernel, against a loop in Python that only checks and hashes."""
    columns = [Column(name, "category") for name in texts.columns] + [Column(n, "number") for n in numbers.columns]
    parser = RecordParser(Schema(tuple(columns)))
    categories, amounts = texts.columns, numbers.columns
    records = texts.hstack(numbers).head(DICTS).to_dicts()

    def in_python(batch: list[dict]) -> tuple[np.ndarray, np.ndarray]:
        cells = [record[name] for record in batch for name in categories]
        keys = [xxh3_64_intdigest(cell.encode()) for cell in cells if cell.isascii() and cell.isalnum()]
        return np.array(keys, np.uint64), np.array([record[name] for record in batch for name in amounts], float)

    def of_size(size: int) -> dict:
        batches = [records[start : start + size] for start in range(0, DICTS, size)]
        own, public = lambda: list(map(parser, batches)), lambda: list(map(in_python, batches))
        return compared(f"parse dicts, {size} at a time", len(batches), "µs", own, public)

    return [of_size(1), of_size(100)]


def keys() -> dict:
    """The kernel both checks a text and hashes it. Polars takes a pass for each."""
    in_polars = [polars_hash.col(name).nchash.xxh3_64() for name in texts.columns]
    checks = pl.all().str.contains("[^0-9a-z]|^(true|false)$").any()
    own, public = lambda: list(map(Spelling().keys, texts)), lambda: (texts.select(checks), texts.select(in_polars))
    return compared("key a cell of a file", CHUNK_ROWS * CATEGORIES, "ns", own, public)


def dictionary_encoding() -> list[dict]:
    """Arrow's codes are narrowed to as few bytes as they fit in."""
    matrix = np.column_stack([Spelling().keys(cells) for cells in texts])

    def in_arrow() -> list[tuple[np.ndarray, np.ndarray]]:
        coded = [pa.array(column).dictionary_encode() for column in matrix.T]
        parts = [(column.dictionary.to_numpy(), column.indices.to_numpy()) for column in coded]
        return [(values, codes.astype(np.min_scalar_type(len(values)))) for values, codes in parts]

    def from_arrow() -> np.ndarray:
        return np.column_stack([values.take(codes) for values, codes in theirs])

    block, theirs, spool = CodedMatrix.of(matrix), in_arrow(), CodedSpool(np.uint64)
    spool.append(block)
    ours = spool.finish()
    assert (ours.decoded() == from_arrow()).all()
    own_bytes = (block.values.nbytes + block.words.nbytes) / matrix.size
    their_bytes = sum(values.nbytes + codes.nbytes for values, codes in theirs) / matrix.size
    return [
        compared("encode a cell", matrix.size, "ns", lambda: CodedMatrix.of(matrix), in_arrow),
        compared("decode a cell", matrix.size, "ns", ours.decoded, from_arrow),
        {
            "work": "keep a cell, bytes",
            "own kernel": own_bytes,
            "public interface": their_bytes,
            "gain": their_bytes / own_bytes,
        },
    ]


if __name__ == "__main__":
    report("Own kernels, in processor time", [*dicts(), keys(), *dictionary_encoding()])
