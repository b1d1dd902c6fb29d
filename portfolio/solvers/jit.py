"""Decorators and primitives shared by the Numba kernels. Importing it loads Numba.

Numba invalidates a cached kernel only when the kernel's own file changes: after editing this file, delete the
cache. Numba cannot type an assignment expression.
"""

from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types, uint64
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function")

RngState = NDArray[np.uint64]
"""The state of a kernel's random generator, as an array of one word."""

# Kernels use unsigned indices, since Numba emits a negative-index check for every signed one.
ZERO, ONE, TWO, HALF_WORD_BITS = np.uint64(0), np.uint64(1), np.uint64(2), np.uint64(32)
LOW_HALF_MASK = np.uint64((1 << 32) - 1)

_XORSHIFT_MULTIPLIER = np.uint64(0x2545F4914F6CDD1D)


def force_inline(function: Function) -> Function:
    """Inline `function` in LLVM. It must not allocate, so atomic reference counting is disabled."""
    return cast(Function, register_jitable(forceinline=True, _nrt=False, error_model="numpy")(function))


def inline_numba_ir(function: Function) -> Function:
    """Inline `function` in Numba's IR. Unlike LLVM inlining, it can return a slice, but compiles slower."""
    return cast(Function, register_jitable(inline="always", _nrt=True)(function))


def create_rng_state(rng: np.random.Generator) -> RngState:
    return rng.integers(1, 2**63, 1, np.uint64)


@force_inline
def advance_xorshift(rng_state: Any) -> Any:
    """Marsaglia's xorshift generator."""
    rng_state ^= rng_state << uint64(13)
    rng_state ^= rng_state >> uint64(7)
    return rng_state ^ (rng_state << uint64(17))


@force_inline
def draw_uint32(rng_state: RngState) -> Any:
    """Return 32 bits suitable for sampling: the multiplication masks xorshift's linear dependencies."""
    rng_state[0] = advance_xorshift(rng_state[0])
    return (rng_state[0] * _XORSHIFT_MULTIPLIER) >> HALF_WORD_BITS


@force_inline
def draw_bit(rng_state: RngState) -> Any:
    return draw_uint32(rng_state) >> uint64(31)


@force_inline
def scale_to_bound(random_uint32: Any, bound: Any) -> Any:
    return (random_uint32 * bound) >> HALF_WORD_BITS


def _define_prefetch(typing_context, array, index):  # type: ignore[no-untyped-def]
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, int32, int32, int32])
        llvm_prefetch = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        read_access, locality, data_cache = int32(0), int32(3), int32(1)
        builder.call(llvm_prefetch, [pointer, read_access, locality, data_cache])

    return types.void(array, types.uint64), generate_code


prefetch = intrinsic(_define_prefetch)
"""`prefetch(array, index)` starts loading an element into the CPU cache. An out-of-range index is safe."""


def jit_subroutine(function: Function) -> Function:
    """Compile `function` as a kernel subroutine that is too large to inline. It may allocate."""
    return cast(Function, register_jitable(no_cpython_wrapper=True, _nrt=True, error_model="numpy")(function))
