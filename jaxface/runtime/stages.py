"""Calling one compiled stage of a job."""

import functools
import math
from typing import Any

import jax
import numpy as np

from jaxface.runtime import programs
from jaxface.runtime.checks import is_staged
from jaxface.runtime.memory import SMALL_BYTES, require_memory

SMALL_ROWS = 1000  # the square matrices of so many rows are under SMALL_BYTES
LIBRARY_SHARE = 1.15  # LAPACK's workspaces are not in XLA's count
# On a CPU these compile the stages in three quarters of the time, and they run no slower.
QUICK_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}
if jax.__version_info__ < (0, 11):  # whose new emitters take ten seconds over some Gram matrices
    QUICK_OPTIONS["xla_cpu_use_fusion_emitters"] = False


def run_if_it_fits(program: Any, *arguments: Any, **static: Any) -> Any:
    """Call a jitted stage. If it is large, the compiler's estimate must first allow it."""
    leaves = jax.tree.leaves(arguments)
    if is_staged(leaves):
        return program(*arguments, **static)
    quick = jax.default_backend() == "cpu" and not jax.config.read("jax_disable_most_optimizations")
    shapes = [np.shape(leaf) for leaf in leaves]
    is_large = any(
        4 * math.prod(own) > SMALL_BYTES or max(own[:-1], default=0) > SMALL_ROWS for own in shapes
    )
    if quick and not is_large and programs.can_keep(program):
        return programs.run_kept(program, QUICK_OPTIONS, arguments, static)
    program = _quick_to_compile(program, tuple(static)) if quick else program
    if is_large:
        plan = program.lower(*arguments, **static).compile().memory_analysis()
        require_memory(LIBRARY_SHARE * (plan.temp_size_in_bytes + plan.output_size_in_bytes))
    return program(*arguments, **static)


@functools.lru_cache(maxsize=64)
def _quick_to_compile(program: Any, static: tuple[str, ...]) -> Any:
    return jax.jit(program.__wrapped__, static_argnames=static, compiler_options=QUICK_OPTIONS)
