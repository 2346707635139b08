"""Which loops XLA's `SmallWhileLoopHoistingPass` compiles into one function on a CPU."""

import math

import jax
from jax.extend.core import JaxprEqn

# These become a sort, a transform, a collective or a custom call.
_CALLED_OUT = frozenset(
    """
    all_gather all_to_all approx_top_k cholesky debug_callback debug_print eig eigh ffi_call fft
    geqrf householder_product io_callback lu pmax pmin ppermute psum psum_invariant pure_callback qr
    reduce_scatter schur sort svd top_k triangular_solve
    """.split()  # noqa: SIM905
)


def keeps_loop_in_pieces(equation: JaxprEqn) -> bool:
    """Whether XLA steps through a loop that holds this equation, with or without a kernel in it."""
    return equation.primitive.name in _CALLED_OUT


def most_values_in_whole_loop() -> float:
    """How many values a step may draw. Before JAX 0.12, it may touch only 1024 bytes in all."""
    return math.inf if jax.__version_info__ >= (0, 12) else 32
