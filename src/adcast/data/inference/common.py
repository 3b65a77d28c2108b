"""The values that many rows share, as text. They are all that a model keeps of its categories besides hashes."""

from collections import Counter
from collections.abc import Sequence

from adcast.core.schema import Schema
from adcast.data.cells.spelling import as_first_written
from adcast.data.chunk import Chunk

_ROWS = 4000
_MOST_COLUMNS = 200
_MOST_VALUES = 50
_LONGEST = 100  # characters
# A value that names one person is hardly ever this common.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.005


def common_values(sample: Sequence[Chunk], schema: Schema) -> dict[str, list[str]]:
    """For each category, the commonest first. For each time, one as it was written."""
    chunk = sample[0]
    chunk = Chunk(chunk.frame.gather_every(-(-len(chunk) // _ROWS)), chunk.origin, chunk.row_numbers)
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(chunk.frame))
    found = {}
    for name in schema.layout.names[:_MOST_COLUMNS]:
        kind = schema[name].kind
        if kind in ("category", "both", "time") and name != schema.user and (cells := chunk.find(name)) is not None:
            texts = as_first_written(cells).drop_nulls().to_list()
            common = [text for text, count in Counter(texts).most_common(_MOST_VALUES) if count >= fewest]
            found[name] = texts[-1:] if kind == "time" else [text for text in common if len(text) <= _LONGEST]
    return found
