"""Expected value: arithmetic on a row's scores and its numbers, such as `bid * score`."""

import ast
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from adcast.core.arrays import Doubles
from adcast.core.errors import AdcastError, listing, quoted
from adcast.core.rows import Rows
from adcast.core.schema import Column, Conventions, Schema, find_name
from adcast.data.record_parser import RecordParser
from adcast.data.source import Data
from adcast.scoring.model import TrainedModel

MOST_CHARACTERS = 300
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.USub: np.negative,
}
_HOW = "a value has names, numbers, + - * / and brackets, as in `bid * score`; put a name with spaces in quotes"


@dataclass(frozen=True)
class Formula:
    """It is only ever read by `of`, and never run as Python."""

    tree: ast.expr
    names: tuple[str, ...]

    def of(self, columns: Mapping[str, Doubles]) -> Any:
        def worked_out(node: Any) -> Any:
            if name := _name_in(node):
                return columns[name]
            if isinstance(node, ast.Constant):
                return np.float64(str(node.value))  # by way of text, since a whole number may be past any float
            operands = (node.left, node.right) if isinstance(node, ast.BinOp) else (node.operand,)
            return _OPERATIONS[type(node.op)](*map(worked_out, operands))

        with np.errstate(all="ignore"):
            return worked_out(self.tree)


@functools.lru_cache(maxsize=64)
def formula(text: str) -> Formula:
    if len(text) > MOST_CHARACTERS:
        raise AdcastError(f"the limit on a value's formula is {MOST_CHARACTERS} characters")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        tree = None
    if tree is None or not all(map(_is_arithmetic, ast.walk(tree))):
        raise AdcastError(f"cannot read the value {quoted(text)}; {_HOW}")
    return Formula(tree, tuple(dict.fromkeys(filter(None, map(_name_in, ast.walk(tree))))))


def _name_in(node: ast.AST) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return node.id if isinstance(node, ast.Name) else None


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float) or bool(_name_in(node))
    return isinstance(node, ast.Name | ast.Load | ast.BinOp | ast.UnaryOp) or type(node) in _OPERATIONS


def expected_values(
    text: str, model: TrainedModel, scores: Doubles, rows: Rows, candidates: Data, context: Mapping[str, Any]
) -> Doubles:
    """For each candidate. `rows` were parsed from them, and have these (rows, labels) scores."""
    if not isinstance(text, str):
        raise AdcastError(_HOW)
    wanted = formula(text)
    own = {"score": scores[:, 0]} | {f"score_{label}": scores[:, place] for place, label in enumerate(model.labels)}
    if not any(find_name(name, own) for name in wanted.names):
        raise AdcastError(f"the value {quoted(text)} uses none of the model's scores, which are {listing(own)}")

    def given(name: str) -> Doubles:
        try:
            return _parser_of(name, model.schema.conventions).merged(context, candidates).numbers[:, 0]
        except AdcastError as error:
            if name.lower().startswith("score"):
                raise AdcastError(f"{error}; the model's scores are {listing(own)}") from None
            raise

    def column(name: str) -> Doubles:
        if score := find_name(name, own):
            return own[score]
        if label := find_name(name, model.labels):
            raise AdcastError(f"{quoted(name)} is not known yet when ranking; write {quoted(f'score_{label}')}")
        read = find_name(name, rows.layout.numbers)  # as the model read it, perhaps from a side table
        numbers = rows.number_column(read) if read else given(name)
        if (missing := np.isnan(numbers)).any():
            raise AdcastError(f"candidate {missing.argmax() + 1} has no {quoted(name)}, which its value needs")
        return numbers

    values: Doubles = wanted.of({name: column(name) for name in wanted.names})
    if (undefined := ~np.isfinite(values)).any():
        raise AdcastError(f"the value of candidate {undefined.argmax() + 1} is infinite or undefined")
    return values


@functools.lru_cache(maxsize=64)
def _parser_of(name: str, conventions: Conventions) -> RecordParser:
    """For a number that is no input of the model, as a bid often is not."""
    return RecordParser(Schema((Column(name, "number"),), conventions=conventions))
