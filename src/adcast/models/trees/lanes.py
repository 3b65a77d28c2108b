"""The steps of a tree for sixteen rows at once, in portable LLVM vectors. Memory is addressed in bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 16  # one AVX-512 register, two of AVX2, or four on Arm

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_INTS, None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


@intrinsic  # type: ignore[untyped-decorator]
def choose(
    context: Any, out: Any, keys: Any, left: Any, right: Any, mask: Any, limit: Any, left_bits: Any, right_bits: Any
) -> Any:
    """out = (right | right_bits) if keys & mask > limit else (left | left_bits). The first four are addresses."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, *read = (builder.inttoptr(address, _INTS.as_pointer()) for address in values[:4])
        keys, left, right = (builder.load(pointer, align=4) for pointer in read)
        mask, limit, left_bits, right_bits = (_splat(builder, value) for value in values[4:])
        above = builder.icmp_signed(">", builder.and_(keys, mask), limit)
        builder.store(builder.select(above, builder.or_(right, right_bits), builder.or_(left, left_bits)), out, align=4)

    return types.void(*[types.int64] * 4, *[types.int32] * 4), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_to(context: Any, totals: Any, floats: Any) -> Any:
    """Add the floats at one address to the doubles at another."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        total = builder.inttoptr(values[0], _DOUBLES.as_pointer())
        part = builder.load(builder.inttoptr(values[1], _FLOATS.as_pointer()), align=4)
        builder.store(builder.fadd(builder.load(total, align=8), builder.fpext(part, _DOUBLES)), total, align=8)

    return types.void(types.int64, types.int64), emit
