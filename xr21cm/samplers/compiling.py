"""Compilation for short fits, where it costs more than the sampling."""

import functools
import hashlib
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.stages import Compiled, Lowered
from jax.tree_util import PyTreeDef
from jax.typing import ArrayLike

from xr21cm.samplers import cache
from xr21cm.samplers.problem import Problem, Tensor

P = ParamSpec("P")
R = TypeVar("R")

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Together these cut compile time on a CPU threefold, and the code runs as fast.
_CPU_OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1}
_CPU_OPTIONS["xla_cpu_prefer_vector_width"] = 512  # a tenth faster, where there is AVX-512
_CPU_OPTIONS["xla_cpu_parallel_codegen_split_count"] = max(_CORES // 2, 1)  # several programs compile at once
_SOURCE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).digest()
_launching = threading.Lock()
_running: dict[int, object] = {}  # each thread's latest results


@functools.cache
def _options() -> dict[str, Any]:
    """The options that this version of XLA knows."""
    known = {}
    for name, value in _CPU_OPTIONS.items() if jax.default_backend() == "cpu" else ():
        try:
            jax.jit(lambda: ()).lower().compile({name: value})
        except jax.errors.JaxRuntimeError:
            continue
        known[name] = value
    return known


class _Signature(NamedTuple):
    """All of a tree that a program depends on: its static parts, its arrays' types, and JAX's context."""

    structure: PyTreeDef
    types: tuple[jax.core.ShapedArray, ...]
    context: Hashable

    @classmethod
    def of(cls, tree: object) -> "_Signature":
        leaves, structure = jax.tree.flatten(tree)
        context = jax.config.jax_enable_x64, jax.config.jax_default_device  # type: ignore[attr-defined]
        return cls(structure, tuple(map(jax.typeof, leaves)), context)

    def blank(self) -> Any:
        blanks = (
            jax.ShapeDtypeStruct(each.shape, each.dtype, weak_type=each.weak_type) for each in self.types
        )
        return self.structure.unflatten(blanks)


def _lowered(function: Callable[..., object], *arguments: object) -> Lowered:
    # A new function object each time keeps JAX from holding on to programs that we have dropped.
    return jax.jit(functools.partial(function), keep_unused=True).lower(*arguments)


def _probe(problem: Problem, z: Array) -> object:
    """Everything that a sampler asks of a problem, with the derivatives, which may have their own rules."""
    held = problem.hold(z) if problem.costly else None

    def stages(z: Array) -> tuple[Any, ...]:
        kept = held or problem.hold(z)
        features = problem.features(z, kept)
        return kept, features, problem.misfits(features)

    found, tangents = jax.jvp(stages, (z,), (z,))
    slopes = jax.value_and_grad(problem.log_likelihood, (0, 1))(z, found[2])
    return found, tangents, slopes, problem.weights(z, found[2])


@functools.lru_cache(32)
def _computation(signature: _Signature) -> str:
    """What a problem computes, as the text of one small program."""
    problem = signature.blank()
    text = _lowered(_probe, problem, np.zeros(problem.dimension)).as_text()
    return f"{problem.inner, problem.noise, problem.differentiable, problem.costly} {text}"


@functools.lru_cache(128)
def _program(function: Callable[..., object], signature: _Signature) -> Future[Compiled]:
    """The program, from the cache or from a thread that compiles it while the caller goes on.

    The samplers' own functions are known by this package's source and by what their problem computes, which
    saves tracing them. Any other is known by its whole text.
    """
    arguments, lowered = signature.blank(), None
    if function.__module__.startswith("xr21cm.samplers.") and "<" not in function.__qualname__:
        parts, structure = jax.tree.flatten(arguments, lambda node: isinstance(node, Problem))
        texts = [_computation(_Signature.of(each)) if isinstance(each, Problem) else each for each in parts]
        text = f"{_SOURCE!r} {function.__module__} {function.__qualname__} {structure} {texts}"
    else:
        lowered = _lowered(function, *arguments)
        text = f"{_CPU_OPTIONS} {lowered.out_tree} {lowered.as_text()}"
    # A call back into Python points at an object of this process.
    path = None if "callback" in text else cache.entry(text)
    stored = path and cache.load(path, jax.tree.structure((arguments, {})))
    if not stored:
        lowered, options = lowered or _lowered(function, *arguments), _options()

    def finish() -> Compiled:
        program = stored or lowered.compile(options)  # type: ignore[union-attr]
        if path and not stored:
            cache.store(path, program)
        return program

    pool = ThreadPoolExecutor(1)
    future = pool.submit(finish)
    pool.shutdown(wait=False)
    return future


@jax.tree_util.register_static
class Count(int):
    """An argument that is part of the compiled program."""


class compiled(Generic[P, R]):
    """`jax.jit` for a function that the host calls with positional arguments, with the cache on disk."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function

    def prepare(self, *arguments: object) -> Future[Compiled]:
        """Start compiling for arguments of these types."""
        return _program(self.function, _Signature.of(arguments))

    def launch(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run without waiting, and leave the results on the device."""
        program, thread = self.prepare(*args, **kwargs).result(), threading.get_ident()
        with _launching:
            # As many programs as a CPU has cores can hang each other, for the reason given in `after`.
            others = [each for each in _running if each != thread]
            if len(others) + 1 >= _CORES and jax.default_backend() == "cpu":
                jax.block_until_ready([_running.pop(each) for each in others])
            _running[thread] = results = program(*args)
        return results

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run, and bring the results back as NumPy arrays: one round trip."""
        return jax.device_get(self.launch(*args, **kwargs))


def either(condition: ArrayLike, one: R, other: R) -> R:
    """One of two trees, in compiled code."""
    return jax.tree.map(functools.partial(jnp.where, condition), one, other)


def after(earlier: Array, value: Array) -> Array:
    """`value`, but not before `earlier` is known.

    jaxlib 0.10 waits for a batch of LAPACK calls inside its own thread pool, so two at once can hang it.
    """
    return value + 0 * jnp.nan_to_num(earlier.sum())


def in_batches(function: Callable[[Any], object], points: Tensor, size: int) -> Any:
    """Apply `function` to batches of one fixed size, so that it compiles once, and join the results.

    Given a program's `launch`, all the batches make one round trip.
    """
    padded = np.resize(points, (-(-len(points) // size), size, *points.shape[1:]))
    results = jax.device_get([function(batch) for batch in padded])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(points)], *results)
