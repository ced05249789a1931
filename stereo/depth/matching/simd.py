"""Explicit vectors for Numba kernels, whose plain loops don't vectorise byte arithmetic well.

Everything is generic LLVM IR, so one source serves AVX-512, AVX2 and NEON with the same results. Arithmetic keeps
the lanes' type, a scalar operand is copied to every lane, and `+` and `-` saturate on unsigned lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen
from numba.extending import lower_builtin, models, register_model, type_callable

# Numba makes its settings as it loads, so its stubs lack them.
_CONFIG: Any = config
_FEATURES = codegen.get_host_cpu_features() if _CONFIG.CPU_FEATURES is None else _CONFIG.CPU_FEATURES

MAX_LANES = 64
LANES = MAX_LANES if "+avx512bw" in _FEATURES else 32 if "+avx2" in _FEATURES else 16
"""The bytes in one of the processor's registers. With wider vectors, the kernels' state would spill to memory."""

# Numba's stubs count the typing context as an argument that callers pass.
intrinsic: Any = extending.intrinsic

Vector = Any
"""The annotation for a vector, which exists only inside kernels."""
Operation = Callable[..., Any] | str | None
"""An instruction of the builder, the name of an LLVM intrinsic, or None if there is no such operation."""


class _VectorType(types.Type):
    def __init__(self, lane: types.Type) -> None:
        self.lane = lane
        super().__init__(f"Vector({lane})")


def _llvm_type(lane: Any) -> ir.VectorType:
    if lane == types.float32:
        return ir.VectorType(ir.FloatType(), LANES)
    return ir.VectorType(ir.IntType(1 if lane == types.boolean else lane.bitwidth), LANES)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, _llvm_type(vector.lane))


def _broadcast(context: Any, builder: Any, value: Any, given: types.Type, lane: types.Type) -> Any:
    if isinstance(given, _VectorType):
        return value
    blank = ir.Constant(_llvm_type(lane), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, given, lane), cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.Constant(_llvm_type(types.int32), None))


def _call(builder: Any, name: str, *operands: Any) -> Any:
    vector = operands[0].type
    signature = ir.FunctionType(vector, [operand.type for operand in operands])
    suffix = f"v{LANES}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), operands)


def _overload(function: Any, emit: Callable[..., Any], *, gives_mask: bool = False) -> None:
    """Teach Numba a function of a vector and, as its second argument, a like vector or a scalar."""

    def typer(first: types.Type, second: types.Type) -> types.Type | None:
        if isinstance(first, _VectorType) and (second == first or isinstance(second, types.Number)):
            return _VectorType(types.boolean) if gives_mask else first
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane = signature.args[0].lane
        return emit(builder, lane, values[0], _broadcast(context, builder, values[1], signature.args[1], lane))

    type_callable(function)(lambda context: typer)
    lower_builtin(function, _VectorType, types.Any)(lower)


def _arithmetic(on_floats: Operation, on_signed: Operation, on_unsigned: Operation) -> Callable[..., Any]:
    """Emit whichever of these suits the lanes."""

    def emit(builder: Any, lane: Any, first: Any, second: Any) -> Any:
        is_signed = lane in types.signed_domain
        operation = on_floats if lane == types.float32 else on_signed if is_signed else on_unsigned
        if operation is None:
            raise TypeError(f"Lanes of {lane} lack this operation.")
        return (
            _call(builder, operation, first, second)
            if isinstance(operation, str)
            else operation(builder, first, second)
        )

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, lane: Any, first: Any, second: Any) -> Any:
        if lane == types.float32:
            return builder.fcmp_ordered(symbol, first, second)
        return (builder.icmp_signed if lane.signed else builder.icmp_unsigned)(symbol, first, second)

    return emit


_Builder = ir.IRBuilder
for _functions, _operations in {
    (operator.add, operator.iadd): (_Builder.fadd, _Builder.add, "uadd.sat"),
    (operator.sub, operator.isub): (_Builder.fsub, _Builder.sub, "usub.sat"),
    (operator.mul, operator.imul): (_Builder.fmul, _Builder.mul, _Builder.mul),
    (operator.truediv,): (_Builder.fdiv, None, None),
    (operator.and_, operator.iand): (None, _Builder.and_, _Builder.and_),
    (operator.or_, operator.ior): (None, _Builder.or_, _Builder.or_),
    (operator.xor,): (None, _Builder.xor, _Builder.xor),
    (operator.rshift,): (None, _Builder.ashr, _Builder.lshr),
    (min,): ("minnum", "smin", "umin"),
    (max,): ("maxnum", "smax", "umax"),
}.items():
    for _function in _functions:
        _overload(_function, _arithmetic(*_operations))

for _function, _symbol in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.eq: "=="}.items():
    _overload(_function, _comparison(_symbol), gives_mask=True)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: int = LANES) -> Any:
    """Point at the lanes that start at `array[index]`. With NUMBA_BOUNDSCHECK=1, check the first and the last."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    index = [
        context.cast(builder, value, given, types.intp)
        for value, given in zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    ]
    last = [*index[:-1], builder.add(index[-1], cgutils.intp_t(lanes - 1))]
    _, first = (
        cgutils.get_item_pointer(context, builder, array_type, array, at, boundscheck=context.enable_boundscheck)
        for at in (last, index)
    )
    return builder.bitcast(first, _llvm_type(array_type.dtype).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read `array[index]` and the values that follow it along the last axis, which must be contiguous."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1, typ=_llvm_type(array.dtype))

    return (_VectorType(array.dtype)(array, index), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector where `load` would read it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return (types.void(array, index, vector), emit) if array.layout == "C" and vector.lane == array.dtype else None


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the memory that `load` would read."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        for_reading_into_the_nearest_data_cache = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        operands = [address, *for_reading_into_the_nearest_data_cache]
        function = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, function, "llvm.prefetch.p0"), operands)

    return types.void(array, index), emit


@intrinsic
def full(_: Any, value: Any, dtype: Any) -> Any:
    """Copy a scalar to every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, dtype.dtype)

    return _VectorType(dtype.dtype)(value, dtype), emit


@intrinsic
def cast(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert lanes, dropping fractions and high bits. Floats must fit the integers that they become."""
    source, target = vector.lane, dtype.dtype
    if target == types.float32:
        instruction = _Builder.sitofp if source.signed else _Builder.uitofp
    elif source == types.float32:
        instruction = _Builder.fptosi if target.signed else _Builder.fptoui
    else:
        instruction = (
            _Builder.trunc if target.bitwidth < source.bitwidth else _Builder.sext if source.signed else _Builder.zext
        )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # llvmlite passes the value through when only its sign's meaning changes.
        return instruction(builder, values[0], _llvm_type(target))

    return _VectorType(target)(vector, dtype), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane, as `np.where` does. One of the choices may be a scalar."""
    result = chosen if isinstance(chosen, _VectorType) else otherwise

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_broadcast(context, builder, values[at], signature.args[at], result.lane) for at in (1, 2))
        return builder.select(values[0], *choices)

    return result(mask, chosen, otherwise), emit


@intrinsic
def count_bits(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, values: _call(builder, "ctpop", values[0])


@intrinsic
def distance(_: Any, first: Any, second: Any) -> Any:
    """Give |first - second| of unsigned or float lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if first.lane == types.float32:
            return _call(builder, "fabs", builder.fsub(*values))
        return builder.sub(_call(builder, "umax", *values), _call(builder, "umin", *values))

    return first(first, first), emit


@intrinsic
def average(_: Any, first: Any, second: Any) -> Any:
    """Give the mean of unsigned lanes, rounded up."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.VectorType(ir.IntType(2 * first.lane.bitwidth), LANES)
        one = ir.Constant(wide, [1] * LANES)
        total = builder.add(builder.add(builder.zext(values[0], wide), builder.zext(values[1], wide)), one)
        return builder.trunc(builder.lshr(total, one), values[0].type)

    return first(first, first), emit


@intrinsic
def high_product(_: Any, first: Any, second: Any) -> Any:
    """Give the upper 16 bits of the products of int16 lanes, which is one instruction on x86."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = _llvm_type(types.int32)
        product = builder.mul(*(builder.sext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, ir.Constant(wide, [16] * LANES)), values[0].type)

    return first(first, first), emit


@intrinsic
def alternate(_: Any, array: Any, index: Any) -> Any:
    """Fill the lanes with the 16-bit `array[index]` and the value after it, in turn."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values, 2), cgutils.int32_t.as_pointer())
        pairs = ir.VectorType(cgutils.int32_t, LANES // 2)
        first = builder.insert_element(pairs(ir.Undefined), builder.load(address, align=2), cgutils.int32_t(0))
        return builder.bitcast(builder.shuffle_vector(first, first, pairs(None)), _llvm_type(array.dtype))

    return _VectorType(array.dtype)(array, index), emit
