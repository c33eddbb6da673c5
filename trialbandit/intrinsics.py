"""What kernels may ask of the processor beyond plain loops. They reach it as `compiled.cpu`.

Lanes are four floats that are worked on at once, where a loop is too short for the compiler to vectorize.
They have `+`, `-`, `*` and `/`, with each other and with a float. A position counts a contiguous array's elements,
whatever its shape, and is not checked. LLVM compiles all of this for any processor.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from trialbandit.compiled import LANES

Typed = tuple[Any, Callable[..., Any]]
"""An intrinsic's signature, and the function that writes its instructions."""

intrinsic: Callable[[Callable[..., Typed]], Callable[..., Any]] = extending.intrinsic
_VECTOR, _INT = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@intrinsic
def short_loops(_: Any) -> Typed:
    """Say that this kernel's inner loops have few turns, such as one an arm.

    They are then neither unrolled nor vectorized, which would cost more than it saves, and callers inline it.
    """

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("alwaysinline")

    return types.void(), write


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Typed:
    """Start to bring an element into the cache. A position outside the array does no harm."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        to_read, to_keep, data = _INT(0), _INT(3), _INT(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), [address, to_read, to_keep, data]
        )

    return types.void(array, types.intp), write


@intrinsic
def high_product(_: Any, first: Any, second: Any) -> Typed:
    """The upper half of the product of two unsigned numbers of 64 bits."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(number, wide) for number in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), write


@intrinsic
def lanes(_: Any, first: Any, second: Any, third: Any, fourth: Any) -> Typed:
    return _LANES(*[types.float64] * LANES), lambda context, builder, signature, arguments: _vector(builder, arguments)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Typed:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=8, typ=_VECTOR)

    return _LANES(_floats(array), types.intp), write


@intrinsic
def store(_: Any, array: Any, position: Any, values: Any) -> Typed:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, _VECTOR), align=8)

    return types.void(_floats(array), types.intp, _LANES), write


@intrinsic
def positive(_: Any, values: Any) -> Typed:
    """Those above 0, and 0 for the others."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(_VECTOR, None)
        return builder.select(builder.fcmp_ordered(">", arguments[0], zero), arguments[0], zero)

    return _LANES(_LANES), write


@intrinsic
def sqrt(_: Any, values: Any) -> Typed:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f64", (), kind), arguments)

    return _LANES(_LANES), write


@intrinsic
def totals(_: Any, first: Any, second: Any) -> Typed:
    """The sum of the first's lanes, and that of the second's."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(vectors: Sequence[Any], *order: int) -> Any:
            return builder.shuffle_vector(*vectors, ir.Constant(ir.VectorType(_INT, len(order)), order))

        pairs = [builder.fadd(pick(arguments, 0, 4, 2, 6), pick(arguments, 1, 5, 3, 7))] * 2
        both = builder.fadd(pick(pairs, 0, 1), pick(pairs, 2, 3))
        return context.make_tuple(
            builder, signature.return_type, [builder.extract_element(both, _INT(i)) for i in (0, 1)]
        )

    return types.UniTuple(types.float64, 2)(_LANES, _LANES), write


def _floats(array: Any) -> Any:
    """The type that `array` must have for its positions to make sense: a kernel with any other does not compile."""
    return array.copy(dtype=types.float64, layout="C")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.as_pointer())


def _vector(builder: Any, values: Sequence[Any]) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _arithmetic(instruction: str, *operators: Callable[..., Any]) -> None:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [value if value.type == _VECTOR else _vector(builder, [value] * LANES) for value in arguments]
        return getattr(builder, instruction)(*vectors, flags=["contract"])

    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    for name in operators:
        type_callable(name)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(name, *pair)(write)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)
