"""A SIMD vector of 16 float32 lanes for kernels, implemented with numba intrinsics.

LLVM does not auto-vectorise loops this short, and it vectorises a sum only by reassociating it,
differently on each processor. These explicit operations are fast and bit-exact on all processors.
They exist only inside kernels, and do not check array bounds.

The operators + - * / and the binary functions work lane by lane, and broadcast a scalar operand.
The body of an `@intrinsic` runs at compile time: it receives the numba types of the arguments, and
returns a signature and a function that emits the LLVM IR, or None to reject those types.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.cgutils import get_or_insert_function, memset
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from speechnlp.jit.compiler import Kernel, inlined_kernel, make_aligned_zeros

Float32Array = NDArray[np.float32]
Float16Bits = NDArray[np.uint16]  # float16 bit patterns, since numba has no float16 arrays
Lanes = Any  # the vector, which has no Python class

LANES = 16
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(ir.IntType(32), LANES)

_Operands = Sequence[ir.Value]
_Emitter = Callable[..., ir.Value]  # (builder, *vector operands) -> result
_Codegen = Callable[[BaseContext, ir.IRBuilder, Signature, _Operands], ir.Value | None]
_Overload = tuple[Signature, _Codegen] | None


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes_type = _LanesType()
register_model(_LanesType)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOAT_VECTOR)
)


def make_aligned_float32(*shape: int | np.integer) -> Float32Array:
    """Return float32 zeros aligned to a cache line, which is the size of one vector."""
    return make_aligned_zeros(*map(int, shape), dtype=np.float32)


def _emit_broadcast(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type
) -> ir.Value:
    """Cast a scalar `value` to float32 and copy it to every lane. Return a vector unchanged."""
    if value_type == _lanes_type:
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    vector = builder.insert_element(_FLOAT_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, _INT_VECTOR([0] * LANES))


def _emit_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    start: ir.Value,
    vector_type: ir.VectorType,
) -> ir.Value:
    """Return the address of `array.flat[start]` as a pointer to `vector_type`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), vector_type.as_pointer())


def _emit_load(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    start: ir.Value,
) -> ir.Value:
    """Load one vector from `array.flat[start]`, converting `Float16Bits` to float32."""

    def load_as(element_type: ir.Type) -> ir.Value:
        vector_type = ir.VectorType(element_type, LANES)
        pointer = _emit_pointer(context, builder, array_type, array, start, vector_type)
        return builder.load(pointer, align=2)

    if array_type.dtype == types.float32:
        return load_as(ir.FloatType())
    triple, _, cpu_features = context.codegen().magic_tuple()
    if "+f16c" in cpu_features or triple.startswith(("aarch64", "arm64")):
        return builder.fpext(load_as(ir.HalfType()), _FLOAT_VECTOR)
    # Without a conversion instruction, shift the sign, exponent and mantissa to their float32
    # positions, and multiply by a power of two to change the exponent bias from 15 to 127.
    bits = builder.sext(load_as(ir.IntType(16)), _INT_VECTOR)
    bits = builder.shl(bits, _INT_VECTOR([13] * LANES))
    bits = builder.and_(bits, _INT_VECTOR([~(0b111 << 28)] * LANES))
    bias_factor = _FLOAT_VECTOR([2.0 ** (127 - 15)] * LANES)
    return builder.fmul(builder.bitcast(bits, _FLOAT_VECTOR), bias_factor)


def _emit_llvm_call(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    """Call the vector form of the LLVM intrinsic `llvm.<name>`."""
    function_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR] * len(operands))
    function = get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, operands)


def _make_vector_codegen(emit: _Emitter) -> _Codegen:
    """Return a code generator that broadcasts its scalar arguments and then calls `emit`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Operands
    ) -> ir.Value:
        typed_args = zip(args, signature.args, strict=True)
        return emit(builder, *(_emit_broadcast(context, builder, *pair) for pair in typed_args))

    return generate_code


@intrinsic
def load(_: object, array: types.Array, start: types.Integer) -> _Overload:
    """Return `array.flat[start : start + LANES]` as a vector.

    `array` is a contiguous `Float32Array`, or contiguous `Float16Bits` of finite values.
    """

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Operands
    ) -> ir.Value:
        return _emit_load(context, builder, array, *args)

    is_supported = array.dtype in (types.float32, types.uint16)
    return (_lanes_type(array, types.intp), generate_code) if is_supported else None


@intrinsic
def add_product(
    _: object, accumulator: _LanesType, factor: types.Type, array: types.Array, start: types.Integer
) -> _Overload:
    """Return `accumulator + factor * load(array, start)`, for an `array` of `Float16Bits`.

    `factor` must be a result of `round_mantissa`. The product is then exact in float32, so the sum
    has the same bits with and without a fused multiply-add.
    """

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Operands
    ) -> ir.Value:
        factors = _emit_broadcast(context, builder, args[1], factor)
        values = _emit_load(context, builder, array, *args[2:])
        return _emit_llvm_call(builder, "fmuladd", factors, values, args[0])

    return _lanes_type(_lanes_type, factor, array, types.intp), generate_code


@intrinsic
def clear(_: object, array: types.Array) -> _Overload:
    """Zero a C-contiguous `array` with memset. `array.fill(0)` takes far longer to compile."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Operands
    ) -> None:
        struct = context.make_array(array)(context, builder, args[0])
        memset(builder, struct.data, builder.mul(struct.nitems, struct.itemsize), 0)

    return (types.void(array), generate_code) if array.layout == "C" else None


@intrinsic
def store(_: object, array: types.Array, start: types.Integer, vector: _LanesType) -> _Overload:
    """Write `vector` to `array.flat[start : start + LANES]` of a contiguous `Float32Array`."""

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Operands
    ) -> None:
        pointer = _emit_pointer(context, builder, array, args[0], args[1], _FLOAT_VECTOR)
        builder.store(args[2], pointer, align=4)

    is_supported = vector == _lanes_type
    return (types.void(array, types.intp, _lanes_type), generate_code) if is_supported else None


@intrinsic
def broadcast(_: object, scalar: types.Number) -> _Overload:
    """Return a vector with `scalar` in every lane."""
    return _lanes_type(scalar), _make_vector_codegen(lambda builder, vector: vector)


@intrinsic
def sqrt(_: object, vector: _LanesType) -> _Overload:
    """Return the square root of every lane."""
    return _lanes_type(_lanes_type), _make_vector_codegen(
        lambda builder, values: _emit_llvm_call(builder, "sqrt", values)
    )


@intrinsic
def is_any_less_equal(_: object, vector: _LanesType, limit: types.Type) -> _Overload:
    """Return `any(vector <= limit)`. A NaN lane compares false."""

    def emit(builder: ir.IRBuilder, values: ir.Value, limits: ir.Value) -> ir.Value:
        mask = builder.bitcast(builder.fcmp_ordered("<=", values, limits), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(_lanes_type, limit), _make_vector_codegen(emit)


@intrinsic
def _shift_lanes(_: object, vector: _LanesType, scalar: types.Number) -> _Overload:
    """Return `[scalar, *vector[:-1]]`."""

    def emit(builder: ir.IRBuilder, values: ir.Value, inserted: ir.Value) -> ir.Value:
        return builder.shuffle_vector(values, inserted, _INT_VECTOR([LANES, *range(LANES - 1)]))

    return _lanes_type(_lanes_type, scalar), _make_vector_codegen(emit)


def _make_binary_intrinsic(emit: _Emitter) -> Kernel:
    """Return an intrinsic that applies `emit` lane by lane to two vectors or scalars."""

    def apply_lanewise(_: object, left: types.Type, right: types.Type) -> _Overload:
        return _lanes_type(left, right), _make_vector_codegen(emit)

    return intrinsic(apply_lanewise)


def _make_reduction_intrinsic(emit: _Emitter) -> Kernel:
    """Return an intrinsic that reduces a vector to a float32, in a fixed butterfly order."""

    def reduce_lanes(_: object, vector: _LanesType) -> _Overload:
        def generate_code(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: _Operands
        ) -> ir.Value:
            result = args[0]
            for stride in (8, 4, 2, 1):
                permutation = _INT_VECTOR([lane ^ stride for lane in range(LANES)])
                result = emit(builder, result, builder.shuffle_vector(result, result, permutation))
            return builder.extract_element(result, ir.IntType(32)(0))

        return types.float32(_lanes_type), generate_code

    return intrinsic(reduce_lanes)


def _make_select_emitter(comparison: str) -> _Emitter:
    """Return an emitter of `a if a <comparison> b else b`, which is `b` if either is NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _register_operators(operators: tuple[Callable[..., object], ...], emit: _Emitter) -> None:
    """Overload the binary `operators` for two vectors, and for a vector and a scalar."""

    def infer_result_type(left: types.Type, right: types.Type) -> _LanesType | None:
        return _lanes_type if _lanes_type in (left, right) else None

    for function in operators:
        type_callable(function)(lambda _: infer_result_type)
        for operand_types in (
            (_lanes_type, _lanes_type),
            (_lanes_type, types.Number),
            (types.Number, _lanes_type),
        ):
            lower_builtin(function, *operand_types)(_make_vector_codegen(emit))


# 1.0 in the lanes where a < b, and 0.0 in the others.
mask_less_than = _make_binary_intrinsic(
    lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _FLOAT_VECTOR)
)
maximum = _make_binary_intrinsic(_make_select_emitter(">"))
minimum = _make_binary_intrinsic(_make_select_emitter("<"))
reduce_sum = _make_reduction_intrinsic(ir.IRBuilder.fadd)
reduce_min = _make_reduction_intrinsic(_make_select_emitter("<"))
_register_operators((operator.add, operator.iadd), ir.IRBuilder.fadd)
_register_operators((operator.sub, operator.isub), ir.IRBuilder.fsub)
_register_operators((operator.mul, operator.imul), ir.IRBuilder.fmul)
_register_operators((operator.truediv,), ir.IRBuilder.fdiv)


@inlined_kernel
def round_mantissa(values: Lanes) -> Lanes:
    """Round to 13 significant bits, so that a product with a float16 (11) fits a float32 (24)."""
    values = (values + 2.0**-20) - 2.0**-20  # flushes tiny values, whose product would underflow
    scaled = values * (2**11 + 1)  # Veltkamp splitting
    return scaled - (scaled - values)


@inlined_kernel
def push_sample(delay_line: Float32Array, length: int, sample: float) -> None:
    """Shift `delay_line[:length]` by one and write `sample` at index 0.

    `length` must be a multiple of `LANES`.
    """
    carry = np.float32(sample)
    for start in range(0, length, LANES):
        values, next_carry = load(delay_line, start), delay_line[start + LANES - 1]
        store(delay_line, start, _shift_lanes(values, carry))
        carry = next_carry
