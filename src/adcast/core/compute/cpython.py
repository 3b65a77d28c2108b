"""Python's own objects, read in compiled code through its C interface. An object is known by its `id`.

Only a `kernel_with_gil` may use these. None of them keeps a reference.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _INT, _DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()
_ADDRESS = types.int64
_POINTER = ir.IntType(8).as_pointer()


def _call(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _of_object(returned: Any, others: int = 0) -> Callable[[Callable[..., Any]], Any]:
    """Declare a function of an object and perhaps a whole number, from what emits its code."""

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = emit(context.get_python_api(builder), builder, builder.inttoptr(values[0], _POINTER), *values[1:])
            return context.make_tuple(builder, returned, result) if isinstance(result, tuple) else result

        if others:
            return intrinsic(lambda context, held, other: (returned(_ADDRESS, types.int64), generate))
        return intrinsic(lambda context, held: (returned(_ADDRESS), generate))

    return declare


def _is_exactly(type_name: str) -> Any:
    @_of_object(types.boolean)
    def test(python: Any, builder: Any, held: Any) -> Any:
        return builder.icmp_unsigned("==", python.get_type(held), python.get_c_object(type_name))

    return test


is_str, is_int, is_float = map(_is_exactly, ("PyUnicode_Type", "PyLong_Type", "PyFloat_Type"))


@_of_object(types.boolean)
def is_none(python: Any, builder: Any, held: Any) -> Any:
    return builder.icmp_unsigned("==", held, python.borrow_none())


@_of_object(_ADDRESS, others=1)
def list_item(python: Any, builder: Any, items: Any, place: Any) -> Any:
    return builder.ptrtoint(python.list_getitem(items, place), _WORD)


@_of_object(_ADDRESS, others=1)
def dict_value(python: Any, builder: Any, mapping: Any, key: Any) -> Any:
    """Zero if there is no such key."""
    return builder.ptrtoint(python.dict_getitem(mapping, builder.inttoptr(key, _POINTER)), _WORD)


@_of_object(types.UniTuple(types.int64, 3), others=1)
def next_entry(python: Any, builder: Any, mapping: Any, position: Any) -> Any:
    """The next position in a dict, a key and its value. The first position is zero, and after the last the key is."""
    at = cgutils.alloca_once_value(builder, position)
    key, value = (cgutils.alloca_once_value(builder, _POINTER(None)) for _ in range(2))
    _call(builder, "PyDict_Next", _INT, mapping, at, key, value)
    return builder.load(at), *(builder.ptrtoint(builder.load(part), _WORD) for part in (key, value))


@_of_object(types.UniTuple(types.int64, 2))
def utf8_of(python: Any, builder: Any, text: Any) -> Any:
    """The address and the length of a text's bytes. The address is zero if it has a lone surrogate."""
    is_encoded, start, length = python.string_as_string_and_size(text)
    with builder.if_then(builder.not_(is_encoded), likely=False):
        python.err_clear()
    return builder.ptrtoint(start, _WORD), length


@_of_object(types.Tuple((types.int64, types.boolean)))
def int_of(python: Any, builder: Any, number: Any) -> Any:
    """Its value, and whether that fits in 64 bits."""
    overflow = cgutils.alloca_once_value(builder, _INT(0))
    value = _call(builder, "PyLong_AsLongLongAndOverflow", _WORD, number, overflow)
    return value, builder.icmp_signed("==", builder.load(overflow), _INT(0))


@_of_object(types.float64)
def float_of(python: Any, builder: Any, number: Any) -> Any:
    return _call(builder, "PyFloat_AsDouble", _DOUBLE, number)
