"""A compiled type that holds one number for each of `WIDTH` comparisons, so that they are worked on together.

A comparison's matrices are too small for LAPACK to be quick, and the compiler will not vectorise across them
unasked. `get` and `put` move a vector from and to the last axis of an array, which must have `WIDTH` entries.
"""

import operator
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
_MACHINE = ir.VectorType(ir.DoubleType(), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("abtails.vector")


_VECTOR = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _MACHINE))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _MACHINE:
        return value
    first = builder.insert_element(_MACHINE(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [*(context.cast(builder, i, kind, types.intp) for i, kind in given), context.get_constant(types.intp, 0)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kinds[0], array, index), _MACHINE.as_pointer())


def _get(_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values), align=8, typ=_MACHINE)

    return (_VECTOR(array, index), emit) if array.layout == "C" and array.ndim == len(index) + 1 else None


def _put(_context: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(_spread(builder, values[2]), _address(context, builder, signature.args, values), align=8)

    return (types.none(array, index, value), emit) if array.layout == "C" and array.ndim == len(index) + 1 else None


def _full(_context: Any, _value: Any) -> Any:
    return _VECTOR(types.float64), lambda _context, builder, _signature, values: _spread(builder, values[0])


def _sqrt(_context: Any, _value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_MACHINE, [_MACHINE])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), values)

    return _VECTOR(_VECTOR), emit


get, put, full, sqrt = map(intrinsic, (_get, _put, _full, _sqrt))


def _define(operation: Any, instruction: str) -> None:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in values), flags=["contract"])

    pairs = (_VECTOR, _VECTOR), (_VECTOR, types.float64), (types.float64, _VECTOR)
    type_callable(operation)(lambda _context: lambda left, right: _VECTOR if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(operation, *pair)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
