"""From a study file's tables to the observations of each window."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

import xarray as xr

from xr21cm import beam, sky, spectra
from xr21cm.cli import raw
from xr21cm.cli.config import Keys, Table, pop, with_keys
from xr21cm.core.errors import InputError, choose
from xr21cm.fitting.fit import fit
from xr21cm.fitting.options import ModelOptions, model_options
from xr21cm.forward.budget import has_budget
from xr21cm.forward.observation import observe
from xr21cm.io.sources import blaming
from xr21cm.planning.advice import limits
from xr21cm.planning.forecast import forecast
from xr21cm.simulation.simulation import simulate
from xr21cm.sky.gsm import _MODELS as PUBLISHED_SKIES
from xr21cm.spectra import binning, flagging, selection
from xr21cm.study.antennas import blaming_antenna
from xr21cm.study.sweeps import sweep
from xr21cm.study.validation import validate

Makers = Mapping[str, Callable[..., xr.Dataset]]
Steps = dict[str, Table]
Method = Literal["fit", "validate", "sweep"]
Source = Callable[[], xr.Dataset]

_SKIES: Makers = {"synthetic": sky.synthetic, **{name: partial(sky.model, name) for name in PUBLISHED_SKIES}}
_BEAMS: Makers = {"log-spiral": beam.log_spiral, "gaussian": beam.gaussian}
# The tables that a window or an antenna may change, in the order in which they apply.
_STEPS = {
    "spectra": Keys.of(spectra.read),
    "receiver": raw.KEYS,
    "observe": Keys.of(observe, without=["sky", "beam", "data"]),
    "select": Keys.of(selection.select, without=["ds"]),
    "simulate": Keys.of(simulate, without=["ds"]),
    "flag": Keys.of(flagging.flag, without=["ds"]),
    "bin": Keys.of(binning.bin, without=["ds"]),
}
_FIT = Keys.of(fit, model_options, ModelOptions, without=["data", "progress"])
_METHODS: Mapping[Method, Keys] = {
    "validate": Keys.of(validate, without=["data", "store", "progress"]),
    "sweep": Keys.of(sweep, without=["data", "store", "progress"]),
}
_FORECAST = Keys.of(forecast, limits, without=["data"])


def _settings(title: str = "", output: str = "", integrate: bool = False) -> None:
    """The keys above a study file's first table."""


_SETTINGS = Keys.of(_settings)


@dataclass(frozen=True)
class Window:
    """The data of one fit: an observation for each antenna."""

    name: str
    slug: str  # for file names
    antennas: list[xr.Dataset]


@dataclass(frozen=True)
class Study:
    """A checked study file, with nothing fitted yet."""

    title: str
    output: str
    windows: list[Window]
    antenna_names: list[str]
    fit: Table
    method: Method
    keywords: Table  # of the validation or the sweep
    forecast: Table


@dataclass(frozen=True)
class _Entry:
    """A [[window]] or an [[antenna]], with the tables that it changes."""

    name: str
    steps: Steps
    beam: object


def _source_table(table: object) -> Table:
    return dict(table) if isinstance(table, dict) else {"model": table}


def _source(table: object, read: Callable[..., xr.Dataset], makers: Makers) -> Source:
    """The call that reads or builds a sky or a beam, once."""
    table = _source_table(table)
    model = pop(table, "model")
    if (model is None) == (pop(dict(table), "path") is None):
        with_keys(table, ["model", *Keys.of(read, *makers.values()).parameters])
        raise InputError(f"Give either path, or a model: {', '.join(makers)}.")
    function = read if model is None else choose("model", re.sub(r"[_ ]", "-", str(model).strip()), makers)
    return cache(partial(function, **Keys.of(function).check(table)))


def _own_beam(shared: object, own: object) -> Table:
    """An antenna's keys in the place of the shared beam's. Another model or file keeps none of those."""
    shared, own = _source_table(shared), _source_table(own)
    if any(pop(dict(own), key) is not None for key in ("model", "path")):
        return own
    for key in own:
        pop(shared, key)
    return shared | own


def _instruments(tables: Table, antennas: list[_Entry]) -> list[dict[str, Source]]:
    """Each antenna's sky and beam, by the table to blame for it."""
    with blaming("[sky]"):
        shared = {"[sky]": _source(tables.get("sky", {}), sky.read, _SKIES)}
    common = {}
    if "beam" in tables or any(each.beam is None for each in antennas):
        with blaming("[beam]"):
            common["[beam]"] = _source(tables.get("beam", {}), beam.read, _BEAMS)
    instruments = []
    for each in antennas:
        own, place = common, f"{each.name}: [beam]"
        if each.beam is not None:
            with blaming(place):
                own = {place: _source(_own_beam(tables.get("beam", {}), each.beam), beam.read, _BEAMS)}
        instruments.append(shared | own)
    return instruments


def _made(place: str, make: Source) -> xr.Dataset:
    with blaming(place):
        return make()


def _steps(tables: Table) -> Steps:
    checked = {}
    for name in _STEPS.keys() & tables.keys():
        with blaming(f"[{name}]"):
            checked[name] = _STEPS[name].check(tables[name])
    return checked


def _entry(table: object, name: str, extra: Sequence[str]) -> _Entry:
    observing = _STEPS["observe"].parameters
    for key in ("sky", "fit", "forecast", *_METHODS):
        if isinstance(table, dict) and pop(dict(table), key) is not None:
            raise InputError(f"The whole study has one [{key}]. Move this table to the top level.")
    table = with_keys(table, ["name", *observing, *_STEPS, *extra])
    own = _steps(table)
    own["observe"] = own.get("observe", {}) | _STEPS["observe"].check(
        {key: value for key, value in table.items() if key in observing}
    )
    return _Entry(str(table.get("name", name)), own, table.get("beam"))


def _entries(tables: Table, kind: str) -> list[_Entry]:
    """The checked windows or antennas. With none listed, the shared tables make one."""
    listed, entries = tables.get(kind) or [{}], []
    for position, table in enumerate(listed if isinstance(listed, list) else [listed]):
        # Antennas count from 0, as they do in the results.
        place = f"{kind} {position + (kind == 'window')}"
        with blaming(place):
            entries.append(_entry(table, place, ["beam"] if kind == "antenna" else []))
    if len({each.name for each in entries}) < len(entries):
        raise InputError(f"Two {kind}s have the same name. Rename one.")
    return entries


def _combined(shared: Steps, window: Steps, antenna: Steps, seed_steps: tuple[int, int]) -> Steps:
    """The shared tables, with the keys of one window and one antenna in their place."""
    steps = {}
    for name in {*shared, *window, *antenna}:
        if both := sorted(window.get(name, {}).keys() & antenna.get(name, {}).keys()):
            raise InputError(f"[{name}]: The window and the antenna both give {both[0]}. Remove one.")
        steps[name] = shared.get(name, {}) | window.get(name, {}) | antenna.get(name, {})
    if "simulate" in steps:
        # Each window and antenna has noise of its own, and a rerun has the same.
        layers = zip((window, antenna), seed_steps, strict=True)
        shift = sum(step for own, step in layers if "seed" not in own.get("simulate", {}))
        steps["simulate"]["seed"] = steps["simulate"].get("seed", 0) + shift
        if (world := steps["simulate"].get("world")) is True or isinstance(world, dict):
            # All look at one sky.
            sky_seed = max(shared.get("simulate", {}).get("seed", 0), 0)
            steps["simulate"]["world"] = {"sky_seed": sky_seed} | ({} if world is True else world)
        if steps["simulate"]["seed"] < 0:
            raise InputError("[simulate]: seed must be zero or more.")
    elif not {"spectra", "receiver"} & steps.keys():
        raise InputError("There are no data. Add a [spectra] or [receiver] table with a path, or [simulate].")
    if {"spectra", "receiver"} <= steps.keys():
        raise InputError("[spectra] and [receiver] both give the data. Keep [receiver] only for raw files.")
    return steps


def _window_steps(shared: Steps, window: _Entry, position: int, antennas: list[_Entry]) -> list[Steps]:
    """The tables of each antenna in one window, once their data are known to be independent."""
    found, count = [], len(antennas)
    for k, antenna in enumerate(antennas):
        with blaming_antenna(antenna.name, count):
            found.append(_combined(shared, window.steps, antenna.steps, (position * count, k)))
    origins = [
        steps["simulate"]["seed"]
        if "simulate" in steps
        else [steps.get(name) for name in ("spectra", "receiver", "select")]
        for steps in found
    ]
    if any(one == other for one, other in itertools.combinations(origins, 2)):
        raise InputError(
            "Two antennas have the same spectra or the same seed, so their noise is not independent. "
            "Give each its own [antenna.spectra], or its own seed."
        )
    return found


def _check_one_true_sky(antennas: list[xr.Dataset]) -> None:
    for name in ("true_map_error", "true_sky_offset"):
        first, *others = (ds.get(name, xr.DataArray(0)).variable for ds in antennas)
        if not all(map(first.equals, others)):
            raise InputError(
                "[simulate]: map_error gives each antenna another sky; a random one follows the seed. "
                "Give all the same offset and the same fraction for each pixel, or leave it out."
            )
    first, *others = (ds.get("true_sky_error", xr.DataArray(0)).variable for ds in antennas)
    if not all(map(first.equals, others)):
        raise InputError(
            "[simulate]: world gives each antenna another sky. Give all world = true, or one table."
        )


def _observation(steps: Steps, instrument: list[xr.Dataset], integrate: bool) -> xr.Dataset:
    data, observing = None, steps["observe"]
    if str(observing.get("uncertainty", "")).lower() == "none":
        observing = observing | {"uncertainty": None}
    if "spectra" in steps:
        if "path" not in steps["spectra"]:
            raise InputError("[spectra]: Give path.")
        data = spectra.read(**{"site": observing.get("site"), **steps["spectra"]})
    if "receiver" in steps:
        with blaming("[receiver]"):
            data = raw.calibrated({"site": observing.get("site"), **steps["receiver"]})
    if instrument:
        with blaming("[observe]"):
            ds = observe(instrument[0], instrument[1], data=data, **observing)
    elif data is None:
        raise InputError("A simulation needs the [sky] and [beam] tables.")
    else:
        ds = data
    for name in ("select", "simulate", "flag", "bin"):
        if name in steps:
            with blaming(f"[{name}]"):
                ds = getattr(ds.reach, name)(**steps[name])
    return binning.integrate(ds) if integrate else ds


def _method(tables: Table, windows: list[Window]) -> Method:
    """Data with an error budget need no partition, so they are swept only on request."""
    budgets = all(has_budget(ds) for window in windows for ds in window.antennas)
    if "validate" in tables and "sweep" in tables:
        raise InputError("Give [validate] for one model, or [sweep] for many partitions, but not both.")
    if "validate" in tables and not budgets:
        raise InputError(
            "[validate] needs an error budget. Put world = true in [simulate], or uncertainty = true in "
            "[observe]. For an exact sky and instrument, use [sweep]."
        )
    return "validate" if budgets and "sweep" not in tables else "sweep"


def build(document: Table, to_forecast: bool = False) -> Study:
    """Check every table, and then read the files and set up each window."""
    names = ["sky", "beam", *_STEPS, "fit", "forecast", *_METHODS, "window", "antenna"]
    tables = with_keys(document, [*_SETTINGS.parameters, *names])
    settings = _SETTINGS.check({key: tables[key] for key in _SETTINGS.parameters if key in tables})
    with blaming("[fit]"):
        fitting = _FIT.check(tables.get("fit", {}))
        has_regions = model_options(foreground=fitting.get("foreground", "regions")).foreground == "regions"
    keywords: Table = {}
    for method in _METHODS.keys() & tables.keys():
        with blaming(f"[{method}]"):
            keywords = _METHODS[method].check(tables[method])
            if keywords and not has_regions:
                raise InputError(
                    "A smooth foreground is fitted once, with no partitions or null data. Remove this table."
                )
    shared, antennas = _steps(tables), _entries(tables, "antenna")
    with blaming("[forecast]"):
        simulated = {key: each for key, each in shared.get("simulate", {}).items() if key == "signal"}
        forecasting = simulated | _FORECAST.check(tables.get("forecast", {}))
    entries = _entries(tables, "window")
    stated = {name for own in (shared, *(each.steps for each in entries + antennas)) for name in own}
    if to_forecast and not stated & {"spectra", "receiver", "simulate"}:
        shared["simulate"] = {}
    sources: list[dict[str, Source]] = [{} for _ in antennas]
    if has_regions or {"sky", "beam"} & tables.keys() or any(each.beam is not None for each in antennas):
        sources = _instruments(tables, antennas)
    planned = {}
    for position, window in enumerate(entries):
        with blaming(f"window {position + 1}"):
            planned[window.name] = _window_steps(shared, window, position, antennas)
    instruments = [[_made(*each) for each in own.items()] for own in sources]
    windows = []
    for position, (name, all_steps) in enumerate(planned.items(), start=1):
        slug = "-".join([str(position), *re.findall(r"[a-z0-9]+", name.lower())])[:40]
        observations = []
        with blaming(name):
            for antenna, steps, instrument in zip(antennas, all_steps, instruments, strict=True):
                with blaming_antenna(antenna.name, len(antennas)):
                    observations.append(_observation(steps, instrument, settings.get("integrate", False)))
            _check_one_true_sky(observations)
        windows.append(Window(name, slug, observations))
    method = _method(tables, windows) if has_regions and not to_forecast else "fit"
    title, output = settings.get("title", ""), settings.get("output", "")
    return Study(
        title, output, windows, [each.name for each in antennas], fitting, method, keywords, forecasting
    )
