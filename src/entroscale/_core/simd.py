"""Vectors of 16 lanes as values in Numba kernels.

LLVM lowers them to whatever the processor has. They serve where its loop vectoriser gives up:
tiles held in registers, selection, sorting, and rows of a few dozen numbers. Vectors of one type
take `+ - * /`, `& | ^ << >>` and comparisons, with each other or with a scalar, lane by lane.
A `strict_kernel` keeps their arithmetic as written. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from entroscale._core.arrays import LANES as LANES
from entroscale._core.numba_internals import (
    AbstractTemplate,
    cpu_features,
    get_or_insert_function,
    global_constant,
    infer_global,
    voidptr_t,
)

Lanes: TypeAlias = Any
"""A vector, in a kernel's annotations."""

_INT32 = ir.IntType(32)
_INDICES = ir.VectorType(_INT32, LANES)


def cpu_has(feature: str) -> bool:
    """Say whether kernels are compiled for a processor with an LLVM feature, such as "avx2"."""
    return f"+{feature}" in cpu_features()


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for a vector. A comparison gives a mask, whose `dtype` is boolean."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(context, builder, argument_types, *values)` callable from kernels.

    `result` maps the arguments' types to the result's.
    """

    def register(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(context, builder, signature.args, *values)
            return context.get_dummy_value() if signature.return_type == types.none else value

        def stand_in(*_: Any) -> None:
            raise TypeError(f"{emit.__name__} runs only in compiled code")

        class Typing(AbstractTemplate):  # type: ignore[misc]
            key = stand_in

            def generic(self, arguments: Any, _: Any) -> Any:
                return result(*arguments)(*arguments)

        infer_global(stand_in, types.Function(Typing))
        lower_builtin(stand_in, types.VarArg(types.Any))(generate)
        stand_in.__doc__ = emit.__doc__
        return stand_in

    return register


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, signature, name), values)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, indices)


def _parts(builder: Any, vector: Any, width: int) -> list[Any]:
    starts = range(0, vector.type.count, width)
    return [_shuffle(builder, vector, list(range(start, start + width))) for start in starts]


def emit_splat(builder: Any, scalar: Any) -> Any:
    """Generate the code of `splat`, for those who write intrinsics of their own."""
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), [0] * LANES)


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Generate the code of `prefetch`."""
    address = builder.bitcast(pointer, voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


def emit_byte_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Multiply the bytes of two vectors, and add each two products in 16 bits. It needs AVX2."""
    if cpu_has("avx512bw"):
        width, name = 4 * LANES, "llvm.x86.avx512.pmaddubs.w.512"
    else:
        width, name = 2 * LANES, "llvm.x86.avx2.pmadd.ub.sw"
    kind, result = (
        ir.VectorType(ir.IntType(8), 4 * LANES),
        ir.VectorType(ir.IntType(16), width // 2),
    )
    factors = (_parts(builder, builder.bitcast(each, kind), width) for each in (unsigned, signed))
    sums = [_call(builder, name, result, *pair) for pair in zip(*factors, strict=True)]
    both = ir.Constant(ir.VectorType(_INT32, 2 * LANES), list(range(2 * LANES)))
    return builder.shuffle_vector(sums[0], sums[-1], both)


def _as_vectors(context: Any, builder: Any, kinds: Any, *values: Any) -> list[Any]:
    """Spread the scalars among `values` over the lanes, in the type of the first vector."""
    dtype = _first_vector(*kinds).dtype
    return [
        value
        if isinstance(kind, Vector)
        else emit_splat(builder, context.cast(builder, value, kind, dtype))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _first_vector(*kinds: Any) -> Vector:
    return next(kind for kind in kinds if isinstance(kind, Vector))


def _address(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kinds[0])(context, builder, array).data
    return builder.gep(data, [context.cast(builder, offset, kinds[1], types.intp)])


def _vector_address(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    vector = context.get_value_type(Vector(kinds[0].dtype))
    return builder.bitcast(_address(context, builder, kinds, array, offset), vector.as_pointer())


def _nothing(*_: Any) -> Any:
    return types.none


def _of_array(array: Any, *_: Any) -> Vector:
    return Vector(array.dtype)


@_operation(_of_array)
def load(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """`load(array, offset)`: the lanes from a flat offset into a contiguous array."""
    return builder.load(_vector_address(context, builder, kinds, array, offset), align=1)


@_operation(_nothing)
def store(context: Any, builder: Any, kinds: Any, array: Any, offset: Any, vector: Any) -> None:
    """`store(array, offset, vector)`: the reverse of `load`."""
    builder.store(vector, _vector_address(context, builder, kinds, array, offset), align=1)


@_operation(_nothing)
def store_bytes(context: Any, builder: Any, kinds: Any, array: Any, at: Any, vector: Any) -> None:
    """`store_bytes(array, at, vector)`: a vector of any type, from the array's byte `at` on."""
    data = builder.bitcast(context.make_array(kinds[0])(context, builder, array).data, voidptr_t)
    builder.store(vector, builder.bitcast(builder.gep(data, [at]), vector.type.as_pointer()), 1)


@_operation(_of_array)
def load_where(context: Any, builder: Any, kinds: Any, array: Any, offset: Any, mask: Any) -> Any:
    """`load_where(array, offset, mask)`: other lanes are 0, and their memory is not read."""
    address = _vector_address(context, builder, kinds, array, offset)
    vector = context.get_value_type(Vector(kinds[0].dtype))
    name = f"llvm.masked.load.{_suffix(vector)}.p0"
    return _call(builder, name, vector, address, _INT32(1), mask, ir.Constant(vector, None))


@_operation(_nothing)
def store_where(
    context: Any, builder: Any, kinds: Any, array: Any, offset: Any, vector: Any, mask: Any
) -> None:
    """`store_where(array, offset, vector, mask)`: other lanes' memory is left alone."""
    address = _vector_address(context, builder, kinds, array, offset)
    name = f"llvm.masked.store.{_suffix(vector.type)}.p0"
    _call(builder, name, ir.VoidType(), vector, address, _INT32(1), mask)


@_operation(_nothing)
def store_packed(
    context: Any, builder: Any, kinds: Any, array: Any, offset: Any, vector: Any, mask: Any
) -> None:
    """`store_packed(array, offset, vector, mask)`: the chosen lanes, side by side.

    The rest of the `LANES` entries from `offset` on may be overwritten.
    """
    address = _address(context, builder, kinds, array, offset)
    bits = kinds[0].dtype.bitwidth
    # LLVM's own packing store branches on each lane with AVX2, and is very slow on Zen 4.
    if cpu_has("avx512f"):
        width, pack = 512 // bits, _pack_by_instruction
    elif cpu_has("avx2") and bits == 32:
        width, pack = 8, _pack_by_table
    else:
        width, pack = 1, lambda builder, vector, mask: vector
    for part, chosen in zip(*(_parts(builder, v, width) for v in (vector, mask)), strict=True):
        packed = pack(builder, part, chosen)
        builder.store(packed, builder.bitcast(address, packed.type.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(_mask_bits(builder, chosen))])


def _pack_by_instruction(builder: Any, vector: Any, mask: Any) -> Any:
    name = f"llvm.x86.avx512.mask.compress.{_suffix(vector.type)}"
    return _call(builder, name, vector.type, vector, vector, mask)


def _pack_by_table(builder: Any, vector: Any, mask: Any) -> Any:
    small, indices = (ir.VectorType(ir.IntType(bits), 8) for bits in (8, 32))
    if (table := builder.module.globals.get("packing_orders")) is None:
        orders = (sorted(range(8), key=lambda lane: ~chosen >> lane & 1) for chosen in range(256))
        values = ir.Constant(ir.ArrayType(small.element, 256 * 8), bytearray(chain(*orders)))
        table = global_constant(builder, "packing_orders", values)
    place = builder.gep(builder.bitcast(table, small.as_pointer()), [_mask_bits(builder, mask)])
    order = builder.zext(builder.load(place, align=1), indices)
    return _call(builder, "llvm.x86.avx2.permd", indices, builder.bitcast(vector, indices), order)


@_operation(_of_array)
def gather(context: Any, builder: Any, kinds: Any, array: Any, offsets: Any) -> Any:
    """`gather(array, offsets)`: the entry at each lane's flat offset."""
    data = context.make_array(kinds[0])(context, builder, array).data
    vector = ir.Constant(context.get_value_type(Vector(kinds[0].dtype)), ir.Undefined)
    for lane in map(_INT32, range(LANES)):
        entry = builder.load(builder.gep(data, [builder.extract_element(offsets, lane)]))
        vector = builder.insert_element(vector, entry, lane)
    return vector


@_operation(lambda array, _: array.dtype)
def entry(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> Any:
    """`entry(array, offset)`: one number at a flat offset, with no test for a negative one."""
    return builder.load(_address(context, builder, kinds, array, offset))


@_operation(_nothing)
def prefetch(context: Any, builder: Any, kinds: Any, array: Any, offset: Any) -> None:
    """`prefetch(array, offset)`: start to fetch a cache line that will soon be read."""
    emit_prefetch(builder, _address(context, builder, kinds, array, offset))


@_operation(lambda scalar: Vector(types.unliteral(scalar)))
def splat(context: Any, builder: Any, kinds: Any, scalar: Any) -> Any:
    """`splat(scalar)`: the scalar in every lane."""
    return emit_splat(builder, scalar)


@_operation(lambda: Vector(types.int32))
def lane_numbers(context: Any, builder: Any, kinds: Any) -> Any:
    """`lane_numbers()`: 0 to 15, as int32. `lane_numbers() < n` masks the first n lanes."""
    return ir.Constant(_INDICES, list(range(LANES)))


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def swap_lanes(_: Any, vector: Any, bits: Any) -> Any:
    """`swap_lanes(vector, bits)`: lane i takes lane `i ^ bits`. `bits` is a constant."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], [lane ^ bits.literal_value for lane in range(LANES)])

    return vector(vector, bits), generate


@_operation(lambda _, dtype: Vector(dtype.instance_type))
def convert(context: Any, builder: Any, kinds: Any, vector: Any, _: Any) -> Any:
    """`convert(vector, np.float64)`: between floats and signed integers, as `astype` does."""
    source, target = kinds[0].dtype, kinds[1].instance_type
    if source == target:
        return vector
    widens = target.bitwidth > source.bitwidth
    instruction = {
        (True, True): builder.fpext if widens else builder.fptrunc,
        (True, False): builder.fptosi,
        (False, True): builder.sitofp,
        (False, False): builder.sext if widens else builder.trunc,
    }[isinstance(source, types.Float), isinstance(target, types.Float)]
    return instruction(vector, context.get_value_type(Vector(target)))


@_operation(lambda _, dtype: Vector(dtype.instance_type))
def reinterpret(context: Any, builder: Any, kinds: Any, vector: Any, _: Any) -> Any:
    """`reinterpret(vector, np.int64)`: the same bits in a type of the same width."""
    return builder.bitcast(vector, context.get_value_type(Vector(kinds[1].instance_type)))


@_operation(lambda _, *choices: _first_vector(*choices))
def where(context: Any, builder: Any, kinds: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`where(mask, yes, no)`, as in NumPy."""
    return builder.select(mask, *_as_vectors(context, builder, kinds[1:], yes, no))


def _mask_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@_operation(lambda _: types.int64)
def count(context: Any, builder: Any, kinds: Any, mask: Any) -> Any:
    """`count(mask)`: how many lanes are set."""
    return builder.ctpop(_mask_bits(builder, mask))


def _float_function(name: str) -> Any:
    def emit(context: Any, builder: Any, kinds: Any, *values: Any) -> Any:
        vectors = _as_vectors(context, builder, kinds, *values)
        return _call(builder, f"llvm.{name}.{_suffix(vectors[0].type)}", vectors[0].type, *vectors)

    return _operation(_first_vector)(emit)


multiply_add = _float_function("fmuladd")
"""`multiply_add(a, b, c)`: a·b + c, in one instruction where the processor has it."""
sqrt = _float_function("sqrt")
absolute = _float_function("fabs")
floor = _float_function("floor")
rint = _float_function("rint")


@_operation(_first_vector)
def quick_divide(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    """`quick_divide(a, b)`: a/b to a few ulps, for finite b of at least 1. Others may give NaN."""
    return builder.fdiv(*_as_vectors(context, builder, kinds, a, b), flags=("arcp", "contract"))


def _compare(builder: Any, dtype: Any, symbol: str, a: Any, b: Any) -> Any:
    if not isinstance(dtype, types.Float):
        return builder.icmp_signed(symbol, a, b)
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)


def _add(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b) if isinstance(dtype, types.Float) else builder.add(a, b)


def _lesser(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, dtype, "<", a, b), a, b)


def _greater(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, dtype, ">", a, b), a, b)


def _lanewise(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, kinds: Any, a: Any, b: Any) -> Any:
        vectors = _as_vectors(context, builder, kinds, a, b)
        return combine(builder, _first_vector(*kinds).dtype, *vectors)

    return _operation(_first_vector)(emit)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, kinds: Any, vector: Any) -> Any:
        width = LANES
        while width := width // 2:
            vector = combine(builder, kinds[0].dtype, *_parts(builder, vector, width))
        return builder.extract_element(vector, _INT32(0))

    return _operation(lambda vector: vector.dtype)(emit)


minimum = _lanewise(_lesser)
maximum = _lanewise(_greater)
total = _reduction(_add)
smallest = _reduction(_lesser)
largest = _reduction(_greater)


def _define_operator(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: Any, _: Any) -> Any:
            vectors = {kind for kind in kinds if isinstance(kind, Vector)}
            if len(vectors) != 1:
                return None
            return (Vector(types.boolean) if gives_mask else vectors.pop())(*kinds)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = _as_vectors(context, builder, signature.args, *values)
        return emit(builder, _first_vector(*signature.args).dtype, *vectors)

    infer_global(function)(Typing)
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(generate)


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return getattr(builder, on_floats if isinstance(dtype, types.Float) else on_integers)(a, b)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def _comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
        return _compare(builder, dtype, symbol, a, b)

    _define_operator(function, emit, gives_mask=True)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "")
_arithmetic("and", "", "and_")
_arithmetic("or", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("lshift", "", "shl")
_arithmetic("rshift", "", "ashr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")
