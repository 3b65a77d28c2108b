"""Python's own objects, read by a kernel, so that a dict is scored with no loop in Python over its cells.

Only CPython's stable ABI is called, in the form that it has had since 3.10, and nothing is assumed of how an object
lies in memory. An object is known by its `id`. References are borrowed, so only a `kernel_with_gil` may use these.
`benchmarks/own_kernels.py` measures what they gain.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

TEXT, WHOLE, FLOAT, NONE, OTHER = range(5)

_WORD, _INT, _DOUBLE, _VOID = ir.IntType(64), ir.IntType(32), ir.DoubleType(), ir.VoidType()
_POINTER = ir.IntType(8).as_pointer()
_TYPES = {TEXT: "PyUnicode_Type", WHOLE: "PyLong_Type", FLOAT: "PyFloat_Type"}


def _call(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, kind, name), arguments)


def _is(builder: Any, held: Any, name: str) -> Any:
    """Whether it is the object that CPython exports under this name."""
    exported = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, ir.IntType(8), name)
    return builder.icmp_unsigned("==", held, exported)


def _variable(builder: Any, value: Any) -> Any:
    """For a C function to write to."""
    with builder.goto_entry_block():  # in a loop, each turn would take more of the stack
        variable = builder.alloca(value.type)
    builder.store(value, variable)
    return variable


def _of_object(returned: Any, takes_a_number: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Declare a function of an object, from what emits its code."""

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = emit(builder, builder.inttoptr(values[0], _POINTER), *values[1:])
            return context.make_tuple(builder, returned, result) if isinstance(result, tuple) else result

        if takes_a_number:
            return intrinsic(lambda context, held, number: (returned(types.int64, types.int64), generate))
        return intrinsic(lambda context, held: (returned(types.int64), generate))

    return declare


@_of_object(types.int64)
def kind_of(builder: Any, held: Any) -> Any:
    """TEXT, WHOLE, FLOAT or NONE for exactly those types. A subclass, such as bool, is OTHER."""
    its_type = _call(builder, "PyObject_Type", _POINTER, held)
    _call(builder, "Py_DecRef", _VOID, its_type)
    kind = builder.select(_is(builder, held, "_Py_NoneStruct"), _WORD(NONE), _WORD(OTHER))
    for known, name in _TYPES.items():
        kind = builder.select(_is(builder, its_type, name), _WORD(known), kind)
    return kind


@_of_object(types.int64, takes_a_number=True)
def list_item(builder: Any, items: Any, place: Any) -> Any:
    return builder.ptrtoint(_call(builder, "PyList_GetItem", _POINTER, items, place), _WORD)


@_of_object(types.int64, takes_a_number=True)
def dict_value(builder: Any, mapping: Any, key: Any) -> Any:
    """Zero if there is no such key."""
    value = _call(builder, "PyDict_GetItem", _POINTER, mapping, builder.inttoptr(key, _POINTER))
    return builder.ptrtoint(value, _WORD)


@_of_object(types.UniTuple(types.int64, 3), takes_a_number=True)
def next_entry(builder: Any, mapping: Any, position: Any) -> Any:
    """The next position in a dict, a key and its value. Start at zero. Past the last entry, the key is zero."""
    at, key, value = (_variable(builder, first) for first in (position, _POINTER(None), _POINTER(None)))
    _call(builder, "PyDict_Next", _INT, mapping, at, key, value)
    return builder.load(at), *(builder.ptrtoint(builder.load(part), _WORD) for part in (key, value))


@_of_object(types.UniTuple(types.int64, 2))
def utf8_of(builder: Any, text: Any) -> Any:
    """The address and the length of a text's bytes. The address is zero if it has a lone surrogate."""
    length = _variable(builder, _WORD(0))
    start = builder.ptrtoint(_call(builder, "PyUnicode_AsUTF8AndSize", _POINTER, text, length), _WORD)
    with builder.if_then(builder.icmp_unsigned("==", start, _WORD(0)), likely=False):
        _call(builder, "PyErr_Clear", _VOID)
    return start, builder.load(length)


@_of_object(types.Tuple((types.int64, types.boolean)))
def int_of(builder: Any, number: Any) -> Any:
    """Its value, and whether that fits in 64 bits."""
    overflow = _variable(builder, _INT(0))
    value = _call(builder, "PyLong_AsLongLongAndOverflow", _WORD, number, overflow)
    return value, builder.icmp_signed("==", builder.load(overflow), _INT(0))


@_of_object(types.float64)
def float_of(builder: Any, number: Any) -> Any:
    return _call(builder, "PyFloat_AsDouble", _DOUBLE, number)
