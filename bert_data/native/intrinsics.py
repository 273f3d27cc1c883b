"""CPU operations that Numba has no syntax for, as LLVM code. They work inside kernels only.

Memory access is little-endian and needs no alignment. It honours `NUMBA_BOUNDSCHECK`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, to: Any, size: int
) -> Any:
    """The address of `array[index]`, for `size` bytes."""
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        items = -(-size * 8 // kind.dtype.bitwidth)
        for each in (index, builder.add(index, _I64(items - 1))):
            cgutils.do_boundscheck(context, builder, each, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), to.as_pointer())


def _pointer(context: Any, builder: Any, signature: Any, args: Any, to: Any, size: int) -> Any:
    """The address that the first two arguments, an array and an index, give."""
    return _address(context, builder, signature.args[0], args[0], args[1], to, size)


@_intrinsic
def load8(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes that start at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, _I64, 8), align=1)

    return types.uint64(array, types.int64), emit


@_intrinsic
def store8(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Overwrite the eight bytes that start at `array[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, signature, args, _I64, 8), align=1)
        return context.get_dummy_value()

    return types.void(array, types.int64, types.uint64), emit


@_intrinsic
def bytes_before_blank(_: Any, text: Any, index: Any) -> Any:
    """How many of the 32 bytes at `text[index]` come before the first space or control byte."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 32)
        window = builder.load(_pointer(context, builder, signature, args, vector, 32), align=1)
        blanks = builder.icmp_unsigned("<=", window, ir.Constant(vector, [0x20] * 32))
        return builder.zext(builder.cttz(builder.bitcast(blanks, _I32), cgutils.false_bit), _I64)

    return types.int64(text, types.int64), emit


@_intrinsic
def bytes_between(_: Any, text: Any, index: Any, low: Any, high: Any) -> Any:
    """A bit for each of the 64 bytes at `text[index]`, set if it is from `low` to `high`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 64)
        window = builder.load(_pointer(context, builder, signature, args, vector, 64), align=1)

        def repeated(value: Any) -> Any:
            first = builder.insert_element(vector(None), builder.trunc(value, _I8), _I32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_I32, 64)(None))

        above = builder.sub(window, repeated(args[2]))
        width = repeated(builder.sub(args[3], args[2]))
        return builder.bitcast(builder.icmp_unsigned("<=", above, width), _I64)

    return types.int64(text, types.int64, types.int64, types.int64), emit


@_intrinsic
def copy_bytes(_: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """Copy `size` bytes, which is a constant, from `source[start]` to `target[at]`."""
    if not isinstance(size, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, size.literal_value)
        written, read = (
            _address(
                context, builder, signature.args[n], args[n], args[n + 1], vector, vector.count
            )
            for n in (0, 2)
        )
        builder.store(builder.load(read, align=1), written, align=1)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, size), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), _I8.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@_intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, with no branch. It is for a condition that the CPU cannot foresee."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@_intrinsic
def count_ones(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


@_intrinsic
def lowest_one(_: Any, value: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@_intrinsic
def bit_length(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), emit


@_intrinsic
def crc32c_instruction(_: Any, crc: Any, word: Any) -> Any:
    """Feed eight bytes to a running CRC32C. Only where `has_crc32c_instruction()`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_I64, [_I64, _I64])
        name = "llvm.x86.sse42.crc32.64.64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return types.uint64(types.uint64, types.uint64), emit


def has_crc32c_instruction() -> bool:
    """Whether the CPU that Numba compiles for, which is part of its cache key, has it."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return triple.startswith("x86_64") and "+sse4.2" in features and "+crc32" in features
