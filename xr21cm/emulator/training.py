"""Training: a dense network learns the principal components of the signals."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from jax import Array
from numpy.typing import NDArray
from tqdm.auto import tqdm

from xr21cm.astro.ingredients import Names
from xr21cm.astro.physics import Physics
from xr21cm.core.errors import InputError, choose, whole_number
from xr21cm.core.quantities import Floats
from xr21cm.emulator import network, sets
from xr21cm.emulator.accuracy import errors
from xr21cm.emulator.base import scalings
from xr21cm.emulator.optimiser import soap
from xr21cm.emulator.trained import TrainedEmulator, to_dataset

HIDDEN = (128, 128, 128, 128, 128)
SIGNALS, STEPS = 24_000, 10_000
_BATCH = 512
_ROUNDS = 50  # checks against the validation set
_MAX_CHECKED = 20_000  # signals in the validation set, the test set and the overfitting check


Rows = NDArray[np.intp]
Singles = Array | NDArray[np.float32]
_State = tuple[list[Array], optax.OptState]


class _Examples(NamedTuple):
    features: Array  # (signal, input)
    components: Singles  # (signal, principal component), in units of the signals' spread
    missed: Singles  # (signal) the squared error of keeping only those components


def _split(ds: xr.Dataset, rng: np.random.Generator) -> tuple[Rows, Rows, Rows]:
    """The rows to train on, to stop by, and to test on."""
    order = rng.permutation(ds.sizes["model"])
    held_out = (
        ds.held_out.values.astype(bool)[order] if "held_out" in ds.coords else np.zeros(order.size, bool)
    )
    if not held_out.any():
        held_out[: min(order.size // 10, _MAX_CHECKED)] = True
    rest = order[~held_out]
    if rest.size < 40:
        raise InputError(
            f"{rest.size} signals are too few to train on. Give at least 50, and preferably thousands."
        )
    stop = min(rest.size // 20, _MAX_CHECKED)
    return rest[stop:], rest[:stop], order[held_out]


def _principal_axes(signals: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The mean signal, then the `count` strongest directions about it as rows, and the spread along each."""
    variance, axes = np.linalg.eigh(np.cov(signals, rowvar=False))
    spread = np.sqrt(np.maximum(variance[::-1][:count], 0))
    return signals.mean(axis=0, dtype=float), axes[:, ::-1][:, :count].T, spread


def _optimise(
    layers: list[Array],
    activations: Sequence[str],
    gain: Singles,
    examples: tuple[_Examples, _Examples],
    batches: NDArray[np.int32],
    learning_rate: float,
    patience: int,
    bar: tqdm,
    kelvin: float,
) -> tuple[list[Array], Floats]:
    """The layers that did best on the second of `examples`, and both errors in K after each round."""
    rounds, steps = batches.shape[0], batches.shape[0] * batches.shape[1]
    warm = max(steps // 50, 1)
    rising, falling = (
        optax.linear_schedule(0, learning_rate, warm),
        optax.linear_schedule(learning_rate, 0, steps - warm),
    )
    optimiser = soap(optax.join_schedules([rising, falling], [warm]))

    @jax.jit
    def mean_error(layers: list[Array], data: _Examples) -> Array:
        residual = gain * network.forward(layers, activations, data.features) - data.components
        return jnp.mean(jnp.sqrt(jnp.sum(residual**2, axis=1) + data.missed + 1e-12))

    @jax.jit
    def run_round(state: _State, data: _Examples, rows: Array) -> _State:
        def step(state: _State, chosen: Array) -> tuple[_State, None]:
            gradient = jax.grad(mean_error)(state[0], jax.tree.map(lambda column: column[chosen], data))
            update, memory = optimiser.update(gradient, state[1])
            return (optax.apply_updates(state[0], update), memory), None

        return jax.lax.scan(step, state, rows)[0]

    training, validation = jax.device_put(examples)
    seen = jax.tree.map(lambda column: column[: len(validation.missed)], training)
    state, best, history = (layers, optimiser.init(layers)), layers, np.full((rounds, 2), np.inf)
    for k, rows in enumerate(batches):
        state = run_round(state, training, rows)
        history[k] = [kelvin * float(mean_error(state[0], data)) for data in (seen, validation)]
        if not np.isfinite(history[k]).all():
            raise InputError(f"Training diverged at a learning rate of {learning_rate:g}. Lower it.")
        bar.set_postfix_str(f"validation error {1e3 * history[k, 1]:.3f} mK", refresh=False)
        bar.update(len(rows))
        since_best = k - np.argmin(history[:, 1])
        best = state[0] if since_best == 0 else best
        if since_best >= patience:
            break
    return best, history[: k + 1]


def train(
    signals: xr.Dataset | int = SIGNALS,
    hidden: Sequence[int] = HIDDEN,
    *,
    physics: str | Physics | None = None,
    ingredients: Names | None = None,
    priors: Mapping[str, Any] | None = None,
    activation: str = "silu",
    steps: int = STEPS,
    learning_rate: float = 0.015,
    patience: int = 15,
    seed: int = 0,
    progress: bool = False,
) -> TrainedEmulator:
    """Train an emulator.

    A tenth of the signals, or those that a coordinate `held_out` marks, are kept for the test. A twentieth
    of the rest decide when to stop. Signals far from the typical one are shown to the network more often,
    since they are the ones that a fit can tell apart.

    Parameters
    ----------
    signals
        From `training_set` or `read_set`, or the number of signals of our own model to make.
    physics, ingredients, priors
        As for `training_set`, if `signals` is a number.
    hidden
        The width of each hidden layer.
    activation
        "silu", "tanh", or another of `network.ACTIVATIONS`.
    steps
        Updates, each from 512 signals. The learning rate falls to zero over them.
    learning_rate
        Its peak.
    patience
        The validation error is checked 50 times. Training stops after this many checks without a new best.
    seed
        For the split, the starting weights and the batches.
    progress
        Whether to show a bar.

    Returns
    -------
    TrainedEmulator
        The best network seen. Its `report` has the test errors.
    """
    activation = activation.strip().lower()
    choose("activation", activation, network.ACTIVATIONS)
    hidden = [whole_number("Each of hidden", width) for width in hidden]
    steps, patience = whole_number("steps", steps), whole_number("patience", patience)
    if not (hidden and learning_rate > 0):
        raise InputError("hidden needs at least one width, and learning_rate must be positive.")
    if isinstance(signals, int | np.integer):
        signals = sets.training_set(signals, physics, ingredients=ingredients, priors=priors, seed=seed)
    elif any(each is not None for each in (physics, ingredients, priors)):
        raise InputError(
            "These signals are already made. Give physics, ingredients and priors to training_set."
        )
    ds, rng = sets.checked(signals), np.random.default_rng(seed)
    started = time.process_time()
    ranges, truth = sets.ranges(ds), ds.signal_temperature.values
    training, validation, test = _split(ds, rng)
    sample = truth[training[:100_000]]
    mean, axes, spread = _principal_axes(sample, hidden[-1])
    if not np.ptp(sample, axis=0).any():
        raise InputError("Every signal is the same. Check that the model uses its parameters.")
    scale = np.linalg.norm(spread)
    unit = np.stack([network.to_unit(s, ds[name].values, np) for name, s in scalings(ranges).items()], axis=1)
    gain = np.sqrt(spread / scale).astype(np.float32)

    def examples(rows: Rows) -> _Examples:
        centred = (truth[rows] - mean) / scale
        components = centred @ axes.T
        missed = np.maximum(np.sum(centred**2, axis=1) - np.sum(components**2, axis=1), 0)
        return _Examples(
            network.features(jnp.asarray(unit[rows])),
            components.astype(np.float32),
            missed.astype(np.float32),
        )

    with jax.enable_x64(False):
        parts = [examples(rows) for rows in np.array_split(training, 1 + training.size // 50_000)]
        shown = jax.tree.map(lambda *columns: np.concatenate(columns), *parts)
        distance = np.linalg.norm(shown.components - np.median(shown.components, axis=0), axis=1).astype(
            float
        )
        weight, rounds = distance + distance.mean() / 2, min(_ROUNDS, steps)
        batches = rng.choice(weight.size, (rounds, steps // rounds, _BATCH), p=weight / weight.sum()).astype(
            np.int32
        )
        layers = network.initial_layers([shown.features.shape[1], *hidden, spread.size], rng)
        activations = [activation] * len(hidden) + ["linear"]
        with tqdm(total=batches[..., 0].size, disable=not progress, unit="step", desc="Training") as bar:
            layers, history = _optimise(
                layers,
                activations,
                gain,
                (shown, examples(validation)),
                batches,
                learning_rate,
                patience,
                bar,
                scale / np.sqrt(mean.size),
            )

    last = (np.asarray(layers[-1]) * gain * scale) @ axes
    last[-1] += mean
    stored = to_dataset([*layers[:-1], last], activation, ranges, ds.z.values, ds.attrs)
    emulator = TrainedEmulator(stored)
    tested = errors(emulator, ds.isel(model=test))
    fitted = errors(emulator, ds.isel(model=training[:_MAX_CHECKED])).mean_error
    stored = stored.assign(tested.data_vars).assign(
        training_error=fitted.assign_attrs(long_name="mean rms error on training signals"),
        overfitting=((), float(tested.mean_error / fitted), {"long_name": "test error over training error"}),
        training_history=("step", history[:, 0], {"units": "K"}),
        validation_history=("step", history[:, 1], {"units": "K"}),
        training_time=((), time.process_time() - started, {"long_name": "processor time in seconds"}),
    )
    stored = stored.assign_coords(step=batches.shape[1] * np.arange(1, len(history) + 1))
    settings = {"signals": ds.sizes["model"], "steps": steps, "learning_rate": learning_rate, "seed": seed}
    return TrainedEmulator(stored.assign_attrs(settings))


def compare(signals: xr.Dataset, architectures: Mapping[str, Mapping[str, Any]], **shared: Any) -> xr.Dataset:
    """Train several networks on one split of the same signals.

    Parameters
    ----------
    signals
        From `training_set` or `read_set`.
    architectures
        A name for each, and its keywords to `train`, as in ``{"wide": {"hidden": [256, 256]}}``.
    **shared
        Keywords to `train` for all of them.

    Returns
    -------
    xarray.Dataset
        The single figures of each `report`, and the number of `weights`, along `architecture`.
    """
    if not architectures:
        raise InputError("There is nothing to compare. Name at least one architecture.")
    ds, rows = sets.checked(signals), []
    for keywords in architectures.values():
        emulator = train(ds, **{**shared, **keywords})
        weights = sum(emulator.dataset[f"layer_{k}"].size for k in range(emulator.dataset.attrs["layers"]))
        rows.append(emulator.report.drop_dims(["model", "step"]).assign(weights=weights))
    table = xr.concat(rows, "architecture", combine_attrs="drop_conflicts")
    return table.assign_coords(architecture=list(architectures))
