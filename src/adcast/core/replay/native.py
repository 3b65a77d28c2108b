"""Calling kernels by their addresses, from compiled code.

Numba passes a kernel's arguments as a flat list of words and floats. An array is the words

    owner, parent, size, bytes of an item, data, *shape, *strides

and a tuple is its items, one after another. On Linux, floats go in eight registers of their own, and each word has a
register or eight bytes of the stack. So one call with eight floats and many words reaches any kernel, which leaves
alone those that it has no use for.

That layout is Numba's own, which is one reason why pyproject.toml bounds its version.
"""

import platform
import struct
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from adcast.core.arrays import Array, Indices
from adcast.core.compute.kernel import kernel
from adcast.core.compute.simd import keep_alive

CAN_REPLAY = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")

OWNER, PARENT, SIZE, ITEM_BYTES, DATA, SHAPE = range(6)  # the places of an array's words
MOST_FLOATS, MOST_WORDS = 8, 120  # of one call; a dozen arrays take about ninety words
ADDRESS, RESULT, END_OF_MOVES = range(3)  # the parts of a call

_FLOAT, _WORD, _STATUS = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_RETURNED, _RETURNED_NONE, _PYTHON_RAISED = 0, -2, -1  # Numba's statuses; any other is a kernel's own `raise`


def version_of(kernel: Any, kinds: tuple[Any, ...]) -> Any:
    """The kernel's code for these types of arguments."""
    if kinds not in kernel.overloads:
        kernel.compile(kinds)
    return kernel.overloads[kinds]


def address_of(version: Any) -> int:
    return version.library.get_pointer_to_function(version.fndesc.llvm_func_name)


def words_of(constant: Array | float) -> list[int]:
    """An array has no owner here, so that threads do not contend for its count. The caller keeps it alive."""
    if isinstance(constant, np.ndarray):
        return [0, 0, constant.size, constant.itemsize, constant.ctypes.data, *constant.shape, *constant.strides]
    return list(struct.unpack("q", struct.pack("d", constant))) if isinstance(constant, float) else [int(constant)]


@kernel
def replay(first_frame: Indices, calls: Indices, moves: Indices, owners: Indices, *inputs: Array) -> bool:
    """Make the calls in turn, and say whether all returned.

    A frame holds the words of the inputs, and then those of constants and results. A move copies one of them to an
    argument. `owners` has the place of each array that a call returns, so that it can be freed.
    """
    frame = first_frame.copy()
    arguments = np.empty(MOST_FLOATS + MOST_WORDS, np.int64)
    _store(frame.ctypes.data, inputs)
    status, move = _RETURNED, 0
    for call in range(len(calls)):
        while move < calls[call, END_OF_MOVES]:
            arguments[np.uint64(moves[move, 0])] = frame[np.uint64(moves[move, 1])]
            move += 1
        status = _call(calls[call, ADDRESS], frame[calls[call, RESULT] :].ctypes.data, arguments.ctypes.data)
        if status != _RETURNED and status != _RETURNED_NONE:
            break
    for place in owners:
        _release(frame[place])
    keep_alive(arguments)
    keep_alive(inputs)
    if status == _PYTHON_RAISED:
        _pass_error_on()
    return status in (_RETURNED, _RETURNED_NONE)


@kernel
def expect(word: int, expected: int) -> None:
    """A guard: it ends the replay if a size is not the one that was traced."""
    if word != expected:
        raise ValueError


@kernel
def call_python(function: int, like: Array, arrays: tuple[Array, ...]) -> Array:
    """Call the object with this `id`, which returns a contiguous array of the same type as `like`."""
    return _called(function, like, arrays)


@intrinsic  # type: ignore[untyped-decorator]
def _store(context: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[1], builder.inttoptr(values[0], values[1].type.as_pointer()))

    return types.void(address, value), emit


@intrinsic  # type: ignore[untyped-decorator]
def _call(context: Any, address: Any, result: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, result, first = values
        loaded = [
            builder.load(builder.inttoptr(builder.add(first, _WORD(8 * place)), kind.as_pointer()))
            for place, kind in enumerate([_FLOAT] * MOST_FLOATS + [_WORD] * MOST_WORDS)
        ]
        given = [result, cgutils.alloca_once(builder, _WORD), *loaded]  # the second is for an error's details
        kind = ir.FunctionType(_STATUS, [value.type for value in given])
        return builder.sext(builder.call(builder.inttoptr(address, kind.as_pointer()), given), _WORD)

    return types.int64(address, result, arguments), emit


@intrinsic  # type: ignore[untyped-decorator]
def _release(context: Any, owner: Any) -> Any:
    """Give up one reference to an array's memory. Zero stands for none."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        context.nrt.decref(builder, types.MemInfoPointer(types.voidptr), builder.inttoptr(values[0], cgutils.voidptr_t))

    return types.void(owner), emit


@intrinsic  # type: ignore[untyped-decorator]
def _pass_error_on(context: Any) -> Any:
    """Return, with the error that Python has raised."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_exc(builder)

    return types.void(), emit


@intrinsic  # type: ignore[untyped-decorator]
def _called(context: Any, function: Any, like: Any, arrays: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        context.nrt.incref(builder, arrays, values[2])  # Python's arrays take these references over
        given = python.from_native_value(arrays, values[2], context.get_env_manager(builder))
        returned = python.call(builder.inttoptr(values[0], python.pyobj), given)
        python.decref(given)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        result = python.to_native_value(like, returned).value
        python.decref(returned)
        python.gil_release(gil)
        return result

    return like(function, like, arrays), emit
