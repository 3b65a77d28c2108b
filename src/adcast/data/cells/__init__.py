"""Raw cells to keys, numbers, times, lists and labels.

Each kind has one definition, a function of one value: `Spelling.text`, `number_of`, `instant_of` and `items_of`.
Most cells are plainly written, and `kernels` reads those, from a column or from a dict alike. The distinct rest go to
the definition. `rules` gathers the definitions for a column.
"""

from adcast.core.saved import saved_in

saved_in("adcast.data.cells.format_1", "cell_rules.format_1")
