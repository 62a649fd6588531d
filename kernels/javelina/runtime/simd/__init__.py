"""A vector type for kernels, and the instructions that Numba does not expose."""

from javelina.runtime.simd.arithmetic import absolute as abs
from javelina.runtime.simd.arithmetic import fma, maximum, minimum, sqrt, to_bits, to_mask, where
from javelina.runtime.simd.arithmetic import reduce_max as max
from javelina.runtime.simd.arithmetic import reduce_min as min
from javelina.runtime.simd.arithmetic import reduce_sum as sum
from javelina.runtime.simd.vector import (
    LANES,
    address,
    call_llvm,
    cast,
    full,
    int32,
    is_vector,
    lane,
    load,
    load_first,
    primitive,
    reinterpret,
    store,
    store_first,
    vector_type,
)
