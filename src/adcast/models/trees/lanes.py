"""The steps of a tree for a block of rows at once, in portable LLVM vectors. Memory is addressed in bytes."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BLOCK_ROWS = 64
BLOCK_BYTES = 4 * BLOCK_ROWS

_LANES = 16  # one AVX-512 register, two of AVX2, or four on Arm
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), _LANES)


def _vectors(builder: Any, address: Any, kind: Any) -> list[Any]:
    """Pointers to the vectors that make up a block."""
    first = builder.inttoptr(address, kind.as_pointer())
    return [builder.gep(first, [_INT(place)]) for place in range(BLOCK_ROWS // _LANES)]


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_INTS, None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))


@intrinsic  # type: ignore[untyped-decorator]
def choose(
    context: Any, out: Any, keys: Any, left: Any, right: Any, mask: Any, limit: Any, left_bits: Any, right_bits: Any
) -> Any:
    """out = (right | right_bits) if keys & mask > limit else (left | left_bits). The first four are blocks."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        blocks = [_vectors(builder, address, _INTS) for address in values[:4]]
        mask, limit, left_bits, right_bits = (_splat(builder, value) for value in values[4:])
        for out, *read in zip(*blocks, strict=True):
            keys, left, right = (builder.load(pointer, align=4) for pointer in read)
            above = builder.icmp_signed(">", builder.and_(keys, mask), limit)
            chosen = builder.select(above, builder.or_(right, right_bits), builder.or_(left, left_bits))
            builder.store(chosen, out, align=4)

    return types.void(*[types.int64] * 4, *[types.int32] * 4), emit


@intrinsic  # type: ignore[untyped-decorator]
def drain(context: Any, totals: Any, block: Any) -> Any:
    """Add a block of floats to one of doubles, and leave it zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(_vectors(builder, values[0], _DOUBLES), _vectors(builder, values[1], _FLOATS), strict=True)
        for total, part in pairs:
            widened = builder.fpext(builder.load(part, align=4), _DOUBLES)
            builder.store(builder.fadd(builder.load(total, align=8), widened), total, align=8)
            builder.store(ir.Constant(_FLOATS, None), part, align=4)

    return types.void(types.int64, types.int64), emit
