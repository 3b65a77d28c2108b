"""Recording a Tape, by running a function on stand-ins for its arrays.

A stand-in hides its values, so the function cannot branch on them unseen. Whatever is done with one is recorded:

- a kernel, as a call to that kernel;
- one of NumPy's functions, as a kernel that does the same, or else as a call back to Python;
- a look at its size, as a guard, which ends any replay in which the size is another.

Anything else ends the tracing. The function must read nothing that changes, and write only to its arguments and to
what it has made from them, since all other values become constants of the tape.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from adcast.core.arrays import Array
from adcast.core.replay import native, shaping
from adcast.core.replay.tape import Places, Tape, Untraceable

F = TypeVar("F", bound=Callable[..., Any])


def record(function: Callable[..., None], *inputs: Array) -> Tape:
    """Run a function of contiguous arrays, which leaves its result in one of them. It may raise Untraceable."""
    tape = Tape()
    # A tape keeps some stand-ins. Were they to keep it too, a replaced model's weights would wait for the collector.
    unowned = cast(Tape, weakref.proxy(tape))
    function(*[Traced(unowned, array, numba.typeof(array), tape.room_for(array)) for array in inputs])
    tape.close()
    return tape


def in_python(function: F) -> F:
    """For a function from arrays to an array that cannot be traced. A tape calls it back, whole."""

    @functools.wraps(function)
    def calling(*arguments: Any) -> Any:
        is_traced = any(type(argument) is Traced for argument in arguments)
        return _python_call(function, *arguments) if is_traced else function(*arguments)

    return cast(F, calling)


def entries(table: Array, indices: Array) -> Array:
    """`table[indices]`, for a table of one axis. NumPy does not ask an index how it would be used."""
    return shaping.entries(table, indices) if isinstance(indices, Traced) else table.take(indices)


def _method(name: str) -> Callable[..., Any]:
    def method(array: Array, *arguments: Any, **options: Any) -> Array:
        return getattr(array, name)(*arguments, **options)

    return lambda *arguments, **options: _python_call(method, *arguments, **options)


class Traced(NDArrayOperatorsMixin):
    """Stands for an array while a tape is recorded."""

    def __init__(self, tape: Tape, example: Array, kind: Any, places: Places) -> None:
        self.tape = tape
        self.example = example
        self.kind = kind  # its type for Numba
        self.places = places
        self.dtype, self.ndim = example.dtype, example.ndim

    # Numba has no version of any kernel for this type, so it asks for one, and gets `recording`.
    _numba_type_ = numba.types.Opaque("traced array")

    @staticmethod
    def recording(kernel: Any) -> Callable[..., Any]:
        return functools.partial(_kernel_call, kernel)

    def __len__(self) -> int:
        return self._guarded(native.SHAPE, len(self.example))

    @property
    def size(self) -> int:
        return self._guarded(native.SIZE, self.example.size)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._guarded(place, length) for place, length in enumerate(self.example.shape, native.SHAPE))

    def _guarded(self, word: int, length: int) -> int:
        self.tape.guard(self.places[word], length)
        return length

    def ravel(self) -> Any:
        if self.kind.layout != "C":
            return _python_call(np.ravel, self)
        return self._viewed(self.example.ravel(), [self.places[native.SIZE], self.places[native.ITEM_BYTES]])

    def reshape(self, *shape: Any) -> Any:
        if self.kind.layout != "C":
            return _python_call(lambda array: array.reshape(*shape), self)
        example, item_bytes = self.example.reshape(*shape), self.places[native.ITEM_BYTES]
        if shape == (-1, 1):  # one column, of any length
            return self._viewed(example, [self.places[native.SIZE], *self.tape.constant(1), item_bytes, item_bytes])
        self._guarded(native.SIZE, self.example.size)
        return self._viewed(example, self.tape.constant(example)[native.SHAPE :])

    def _viewed(self, example: Array, shape_and_strides: Places) -> "Traced":
        """The same memory in another shape, which takes no call."""
        places = self.places[: native.SHAPE] + shape_and_strides
        return Traced(self.tape, example, self.kind.copy(ndim=example.ndim), places)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self if dtype == self.dtype and not copy else _python_call(lambda array: array.astype(dtype), self)

    def copy(self) -> Any:
        return shaping.copied(cast(Array, self))

    def take(self, indices: Any, axis: int | None = None) -> Any:
        return np.take(cast(Array, self), indices, axis)

    def __getitem__(self, index: Any) -> Any:
        match index if self.ndim == 2 else None:
            case np.ndarray(ndim=1, dtype=np.int64):
                return self.take(index, axis=0)
            case tuple((slice(start=None, stop=None, step=None), np.ndarray(ndim=1, dtype=np.int64) as columns)):
                return self.take(columns, axis=1)
            case tuple((slice(start=None, stop=None, step=None), int(column))):
                return self.take(np.array([column]), axis=1).ravel()
        return _python_call(operator.getitem, self, index)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.ascontiguousarray and self.kind.layout == "C":
            return self.astype(next(iter(arguments[1:]), None) or self.dtype, copy=False)
        result = shaping.by_kernel(function, *arguments, **options)
        return _python_call(function, *arguments, **options) if result is None else result

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        return _python_call(getattr(ufunc, method), *arguments, **options)

    sum, repeat, view = _method("sum"), _method("repeat"), _method("view")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("it reads an array's values in Python")

    __array__ = __bool__ = __float__ = __index__ = __iter__ = __setitem__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # libraries look for their protocols in this way
            raise AttributeError(name)
        raise Untraceable(f"it uses an array's {name}")


def _kernel_call(kernel: Any, *arguments: Any) -> Any:
    tape = next(leaf.tape for leaf in _leaves(arguments) if type(leaf) is Traced)
    compiled = native.version_of(kernel, tuple(map(_kind_of, arguments)))
    floats, words = [], []
    for leaf in _leaves(arguments):
        if type(leaf) is Traced:
            words += leaf.places
        elif isinstance(leaf, float):
            floats += tape.constant(leaf)
        elif isinstance(leaf, np.ndarray | int | np.int64):
            words += tape.constant(leaf if isinstance(leaf, np.ndarray) else int(leaf))
        else:
            raise Untraceable(f"a kernel takes a {type(leaf).__name__}")
    result = compiled.entry_point(*_replaced(arguments, lambda traced: traced.example))

    returned, is_several = compiled.signature.return_type, isinstance(result, tuple)
    results, kinds = (result, returned) if is_several else ((), ()) if result is None else ((result,), (returned,))
    if not all(isinstance(one, np.ndarray) for one in results):
        raise Untraceable("a kernel gives Python a number")
    places = tape.add(compiled, floats, words, results)
    traced = tuple(Traced(tape, *parts) for parts in zip(results, kinds, places, strict=True))
    return traced if is_several else next(iter(traced), None)


def _python_call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Traced:
    traced = [leaf for leaf in _leaves((arguments, options)) if type(leaf) is Traced]
    if not traced or any(isinstance(out, np.ndarray) for out in _leaves(options.get("out"))):
        raise Untraceable("it writes to an array that would be a constant")
    tape = traced[0].tape
    plain_places = [place for place, one in enumerate(arguments) if type(one) is Traced]

    def called(*arrays: Array) -> Array:
        given, named = list(arguments), options
        if len(plain_places) == len(arrays):  # the usual case, with none inside a list, and much the quicker
            for place, array in zip(plain_places, arrays, strict=True):
                given[place] = array
        else:
            rest = iter(arrays)
            given, named = _replaced((given, named), lambda _: next(rest))
        result = function(*given, **named)
        if not isinstance(result, np.ndarray) or not result.ndim:
            raise Untraceable(f"{function.__name__} gives no array")
        return result if result.flags.carray else result.copy()

    example = called(*(one.example for one in traced))
    like, function_id = np.empty((0,) * example.ndim, example.dtype), tape.python_function(called)
    kinds = numba.int64, numba.typeof(like), numba.types.Tuple([one.kind for one in traced])
    words = [*tape.constant(function_id), *tape.constant(like), *(place for one in traced for place in one.places)]
    [places] = tape.add(native.version_of(native.call_python, kinds), [], words, [example])
    return Traced(tape, example, kinds[1], places)


def _kind_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([*map(_kind_of, value)], type(value))
    return value.kind if type(value) is Traced else numba.typeof(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _replaced(value: Any, array_for: Callable[[Traced], Array]) -> Any:
    """With an array in place of each stand-in, in the order of `_leaves`."""
    if isinstance(value, dict):
        return {name: _replaced(item, array_for) for name, item in value.items()}
    if isinstance(value, tuple | list):
        items: Sequence[Any] = [_replaced(item, array_for) for item in value]
        return getattr(value, "_make", type(value))(items)
    return array_for(value) if type(value) is Traced else value
