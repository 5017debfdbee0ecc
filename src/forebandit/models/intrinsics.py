"""Three reinterpretations of memory that Numba lacks in code without reference counts."""

from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.extending import intrinsic

from forebandit.arrays import Floats

_VECTOR = types.Array(types.float64, 1, "C")


def _vector(context: Any, builder: Any, data: Any, size: Any) -> Any:
    view, eight = context.make_array(_VECTOR)(context, builder), size.type(8)
    data = builder.bitcast(data, view.data.type)
    context.populate_array(
        view, data=data, shape=[size], strides=[eight], itemsize=eight, meminfo=None
    )
    return view._getvalue()


def _floats(_: Any, raw: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source = context.make_array(raw)(context, builder, arguments[0])
        size = builder.lshr(source.nitems, source.nitems.type(3))
        return _vector(context, builder, source.data, size)

    return _VECTOR(raw), generate


def _row(_: Any, triangle: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source, i = context.make_array(_VECTOR)(context, builder, arguments[0]), arguments[1]
        size = builder.add(i, i.type(1))
        start = builder.lshr(builder.mul(i, size), i.type(1))
        return _vector(context, builder, builder.gep(source.data, [start]), size)

    return _VECTOR(_VECTOR, types.intp), generate


def _float_from_bits(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float64))

    return types.float64(types.int64), generate


# The floats that some bytes hold. Never write to them.
floats = cast(Callable[[bytes], Floats], intrinsic(_floats))
# Row i of a packed triangle, which starts at i(i+1)/2.
row = cast(Callable[[Floats, int], Floats], intrinsic(_row))
float_from_bits = cast(Callable[[Any], float], intrinsic(_float_from_bits))
