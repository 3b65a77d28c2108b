"""Reading and writing memory by its address, for kernels that work on text where another library keeps it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _reader(bits: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        held = builder.load(builder.inttoptr(values[0], ir.IntType(bits).as_pointer()), align=1)
        return builder.zext(held, ir.IntType(64)) if bits < 64 else held

    return intrinsic(lambda context, address: (types.uint64(types.int64), emit))


# Each takes an address, and gives the unsigned number that starts there, least significant byte first.
read_8, read_32, read_64 = _reader(8), _reader(32), _reader(64)


@intrinsic  # type: ignore[untyped-decorator]
def write_8(context: Any, address: Any, byte: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(builder.trunc(values[1], ir.IntType(8)), builder.inttoptr(values[0], ir.IntType(8).as_pointer()))

    return types.void(types.int64, types.uint64), emit
