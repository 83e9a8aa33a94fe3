"""Networks trained with globalemu (Bevins et al. 2021), read and run without TensorFlow."""

import csv
import io
import json
import pickletools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xr21cm.astro.parameters import PRIORS
from xr21cm.core.errors import InputError, choose
from xr21cm.core.quantities import Floats
from xr21cm.emulator import network, sets
from xr21cm.emulator.base import Emulator, Ranges, scalings
from xr21cm.io import sources
from xr21cm.models.priors import LogUniform, Uniform

_SWITCHES = ("AFB", "std_division", "resampling")
_STRUCTURE = {"PROTO", "FRAME", "EMPTY_DICT", "MEMOIZE", "BINPUT", "MARK", "SETITEM", "SETITEMS", "STOP"}
_NEUTRAL = "xHI is True, so the network gives a neutral fraction and not a signal. Load one of the signal."
_ZERO_STAND_IN = 1e-6  # what globalemu takes the logarithm of in place of 0
_PAPER = {name: prior for name, prior in PRIORS.items() if isinstance(prior, Uniform | LogUniform)}


def _settings(path: Path) -> dict[str, bool]:
    """The three switches, picked out of the pickle's opcodes. It is never unpickled."""
    items: list[Any] = []
    with sources.blaming(path), sources.decoding("pickle"):
        for opcode, argument, _ in pickletools.genops(sources.read_bytes(path)):
            if opcode.name in ("SHORT_BINUNICODE", "BINUNICODE"):
                items.append(argument)
            elif opcode.name in ("NEWTRUE", "NEWFALSE"):
                items.append(opcode.name == "NEWTRUE")
            elif opcode.name not in _STRUCTURE:
                raise InputError(
                    f"It holds more than switches ({opcode.name}). Use the file that globalemu wrote."
                )
        found = dict(zip(items[::2], items[1::2], strict=True))
        if not all(isinstance(found.get(name), bool) for name in _SWITCHES):
            raise InputError(f"It must set {', '.join(_SWITCHES)}. Use the file that globalemu wrote.")
        if unread := [name for name, value in found.items() if value and name not in _SWITCHES]:
            raise InputError(
                _NEUTRAL if "xHI" in unread else f"It sets {unread[0]}, which cannot be followed."
            )
    return found


def _notes(folder: Path) -> tuple[list[str] | None, list[int] | None]:
    """The parameters' names and which are logged, where the folder's notes state them."""
    names, logged = None, None
    if (path := folder / "kwargs.txt").exists():
        with sources.blaming(path):
            stated = dict(re.findall(r"(\w+)\s*[:=]\s*(.*)", sources.to_text(sources.read_bytes(path))))
            if stated.get("xHI", "").strip().lower() in ("true", "1"):
                raise InputError(_NEUTRAL)
            logged = list(map(int, re.findall(r"\d+", stated["logs"]))) if "logs" in stated else None
    if (path := folder / "gui_configuration.csv").exists():
        with sources.blaming(path), sources.decoding("table"):
            rows = list(csv.DictReader(sources.to_text(sources.read_bytes(path)).splitlines()))
            if any(str(row.get("xHI")).strip().lower() == "true" for row in rows):
                raise InputError(_NEUTRAL)
            names = [_plain_name(row["names"]) for row in rows]
            logged = [k for k, row in enumerate(rows) if re.search(r"\d", row["logs"])]
    return names, logged


def _plain_name(tex: str) -> str:
    r"""A parameter's name from its label: f_star from $\log(f_*)$."""
    return re.sub(r"\\?(log_?(\{10\}|10)?|mathrm|rm|text)\b|\W", "", tex.replace("*", "star"))


def _dense_layers(path: Path) -> tuple[list[Floats], tuple[str, ...]]:
    """The layers of a Keras HDF5 file, and their activations."""
    import h5py

    layers, activations = [], []
    with (
        sources.blaming(path),
        sources.decoding("Keras file"),
        h5py.File(io.BytesIO(sources.read_bytes(path))) as file,
    ):
        for layer in json.loads(file.attrs["model_config"])["config"]["layers"]:
            kind, config = layer["class_name"], layer["config"]
            if kind in ("InputLayer", "Dropout"):
                continue
            if kind != "Dense":
                raise InputError(f"It has a {kind} layer. Only Dense and Dropout layers can be read.")
            activations.append(str(config["activation"]).lower().replace("swish", "silu"))
            choose("activation", activations[-1], network.ACTIVATIONS)
            group = file["model_weights"][config["name"]]
            stored = [group[name] for name in group.attrs["weight_names"]]
            sources.check_size(sum(weights.nbytes for weights in stored))
            kernel, *bias = (np.asarray(weights, dtype=float) for weights in stored)
            layers.append(np.vstack([kernel, bias[0] if bias else np.zeros(kernel.shape[1])]))
    return layers, tuple(activations)


def _ranges(low: Floats, high: Floats, names: Sequence[str], logged: set[str]) -> Ranges:
    rows = zip(names, low.tolist(), high.tolist(), strict=True)
    return {name: LogUniform(10**a, 10**b) if name in logged else Uniform(a, b) for name, a, b in rows}


def _fills_paper_prior(low: Floats, high: Floats) -> bool:
    """Whether these are the extremes of many draws from `PRIORS`."""
    if low.size != len(_PAPER):
        return False
    start, span = np.array([(scaling.low, scaling.span) for scaling in scalings(_PAPER).values()]).T
    return bool(np.all(np.abs([low - start, high - start - span]) < 1e-3 * span))


class Globalemu(Emulator):
    """A globalemu network. Open one with `load`."""

    def __init__(
        self, folder: Path, names: Sequence[str] | None, logged: Sequence[str | int] | None, physics: str
    ) -> None:
        stated_names, stated_logged = _notes(folder)
        switches = _settings(folder / "preprocess_settings.pkl")
        self._layers, activations = _dense_layers(folder / "model.h5")

        def column(name: str) -> Floats:
            return sets.read_numbers(folder / name).ravel()

        z, low, high = column("z.txt"), column("data_mins.txt"), column("data_maxs.txt")
        self._redshift_input = column("cdf.txt") if switches["resampling"] else (z - z.min()) / np.ptp(z)
        self._baseline = column("AFB.txt") if switches["AFB"] else np.zeros(z.size)
        self._scale = 1.0
        if switches["std_division"]:
            with sources.blaming(folder / "labels_stds.npy"), sources.decoding("array"):
                content = io.BytesIO(sources.read_bytes(folder / "labels_stds.npy"))
                self._scale = np.load(content, allow_pickle=False).item()
        inputs, outputs = ([layer.shape[k] for layer in self._layers] for k in (0, 1))
        chained = [size - 1 for size in inputs] == [low.size + 1, *outputs[:-1]] and outputs[-1] == 1
        if not (
            chained
            and high.size == low.size
            and z.size == self._baseline.size == self._redshift_input.size
            and np.all(np.diff(z) > 0)
        ):
            raise InputError(
                f"{folder}: its network, ranges and redshifts do not fit together. Copy it again."
            )

        is_paper = _fills_paper_prior(low, high)
        if logged is None and stated_logged is not None:
            names, logged = names or (None if is_paper else stated_names), stated_logged
        if is_paper and logged is None:
            logged = [k for k, prior in enumerate(_PAPER.values()) if isinstance(prior, LogUniform)]
        if names is None:
            names = list(_PAPER) if is_paper else [f"p{k}" for k in range(low.size)]
        if logged is None or not len(names) == len(set(names)) == low.size:
            raise InputError(
                f"{folder} does not store which of its {low.size} parameters are logged, or their names. "
                "Pass logged=, such as [0, 1, 2] for 21cmGEM, and optionally one name for each in names=."
            )
        chosen = sets.logged_names(logged, names)
        if stated_logged is not None and chosen != sets.logged_names(stated_logged, names):
            raise InputError(
                f"{folder} states that parameters {stated_logged} are logged. Leave logged= out."
            )
        trained = _ranges(low, high, names, chosen)
        self._scalings = {
            name: scaling._replace(floor=min(scaling.floor, _ZERO_STAND_IN))
            for name, scaling in scalings(trained).items()
        }
        # The stored extremes of the draws fall just short of the prior that they came from.
        if is_paper and [type(prior) for prior in trained.values()] == [
            type(prior) for prior in _PAPER.values()
        ]:
            trained = dict(zip(names, _PAPER.values(), strict=True))
        super().__init__(physics, trained, z, network.ByRedshift(activations))
        for name in chosen:
            if np.isclose(trained[name].low, _ZERO_STAND_IN, atol=0):
                self._limits[name] = (0.0, trained[name].high)

    def _tables(self, z: Floats, dtype: type) -> network.Tables:
        redshift, baseline = (
            np.interp(z, self.z, values) for values in (self._redshift_input, self._baseline)
        )
        layers: list[Any] = [layer.astype(dtype) for layer in self._layers]
        output: Any = redshift.astype(dtype), 1e-3 * self._scale
        return network.Tables(self._scalings, layers, output, 1e-3 * baseline)
