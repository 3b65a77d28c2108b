"""The XXH3 hash of a short text, for kernels, which cannot call the `xxhash` library.

It follows the XXH3 specification with seed zero, and equals `keys.key_of_text`. `benchmarks/own_kernels.py` measures
what it gains.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from adcast.core.compute.addresses import read_8, read_32, read_64
from adcast.core.compute.kernel import inlined

LONGEST = 128  # bytes; the specification has other methods for longer texts

U = np.uint64
# The specification's default secret, as far as these lengths use it.
_SECRET = np.frombuffer(
    bytes.fromhex(
        "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
        "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
        "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
        "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
    ),
    "<u8",
)


@inlined
def xxh3(start: int, length: int) -> np.uint64:
    """Of the 1 to LONGEST bytes at the address `start`."""
    end = start + length
    if length <= 3:
        word = read_8(end - 1) | U(length) << U(8) | read_8(start) << U(16) | read_8(start + length // 2) << U(24)
        mixed = word ^ (_SECRET[0] ^ _SECRET[0] >> U(32)) & U(0xFFFFFFFF)
        mixed = (mixed ^ mixed >> U(33)) * U(0xC2B2AE3D27D4EB4F)
        mixed = (mixed ^ mixed >> U(29)) * U(0x165667B19E3779F9)
        return mixed ^ mixed >> U(32)
    if length <= 8:
        mixed = (read_32(start) << U(32) | read_32(end - 4)) ^ _SECRET[1] ^ _SECRET[2]
        mixed = (mixed ^ _rotated(mixed, 49) ^ _rotated(mixed, 24)) * U(0x9FB21C651E98DF25)
        mixed = (mixed ^ ((mixed >> U(35)) + U(length))) * U(0x9FB21C651E98DF25)
        return mixed ^ mixed >> U(28)
    if length <= 16:
        low = read_64(start) ^ _SECRET[3] ^ _SECRET[4]
        high = read_64(end - 8) ^ _SECRET[5] ^ _SECRET[6]
        total = U(length) + _bytes_reversed(low) + high + _folded_product(low, high)
    else:
        total = U(length) * U(0x9E3779B185EBCA87)
        for step in range((length + 31) // 32):  # sixteen bytes from each end, working inward
            total += _mixed_sixteen(start + 16 * step, 4 * step) + _mixed_sixteen(end - 16 * (step + 1), 4 * step + 2)
    mixed = (total ^ total >> U(37)) * U(0x165667919E3779F9)
    return mixed ^ mixed >> U(32)


@inlined
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return word << U(bits) | word >> U(64 - bits)


@inlined
def _mixed_sixteen(address: int, secret: int) -> np.uint64:
    return _folded_product(read_64(address) ^ _SECRET[secret], read_64(address + 8) ^ _SECRET[secret + 1])


@intrinsic  # type: ignore[untyped-decorator]
def _bytes_reversed(context: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, _, values: builder.bswap(values[0])


@intrinsic  # type: ignore[untyped-decorator]
def _folded_product(context: Any, first: Any, second: Any) -> Any:
    """The two halves of the 128-bit product, joined by exclusive or."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit
