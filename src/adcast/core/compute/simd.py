"""Vectors of eight floats for kernels, in portable LLVM: one AVX register, or two on Arm and SSE.

Memory is addressed in bytes, so that one loop can walk rows of different arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
LINE_BYTES = 64

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("reassoc", "contract")


class _VectorType(types.Type):  # type: ignore[misc]
    pass


vector = _VectorType("float32x8")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call."""

    def declare(emit: Callable[..., Any]) -> Any:
        typed = signature, lambda context, builder, _, values: emit(builder, *values)
        typer = (lambda context, a: typed) if len(signature.args) == 1 else (lambda context, a, b: typed)
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return declare


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, LANES), lanes))


@_operation(vector(types.int64))
def load(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=4)


@_operation(types.void(types.int64, vector))
def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _VECTOR.as_pointer()), align=4)


@_operation(vector(types.float32))
def splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


@_operation(vector(vector, vector))
def low_halves(builder: Any, a: Any, b: Any) -> Any:
    return _shuffle(builder, a, b, [0, 1, 2, 3, 8, 9, 10, 11])


@_operation(vector(vector, vector))
def high_halves(builder: Any, a: Any, b: Any) -> Any:
    return _shuffle(builder, a, b, [4, 5, 6, 7, 12, 13, 14, 15])


@_operation(types.float32(vector))
def total(builder: Any, value: Any) -> Any:
    for step in (4, 2, 1):
        value = builder.fadd(value, _shuffle(builder, value, value, [lane ^ step for lane in range(LANES)]))
    return builder.extract_element(value, _INT(0))


@_operation(types.void(types.int64))
def prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    to_read, every_cache, as_data = _INT(0), _INT(3), _INT(1)
    builder.call(function, [pointer, to_read, every_cache, as_data])


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda a, b: vector if a == b == vector else None)
    lower_builtin(symbol, vector, vector)(
        lambda context, builder, _, values: getattr(builder, instruction)(*values, flags=_FAST)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@intrinsic  # type: ignore[untyped-decorator]
def keep_alive(context: Any, array: Any) -> Any:
    """Numba frees an array after its last use by name. One that is used by address needs this at the end."""
    return types.void(array), lambda *_: None
