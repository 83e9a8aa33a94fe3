"""Anyone's xarray spectra, brought to our names and units."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from xr21cm.core import units
from xr21cm.core.conventions import label
from xr21cm.core.errors import InputError
from xr21cm.core.quantities import frequencies, in_units
from xr21cm.core.sites import ON_MOON, Site, SiteLike, locate
from xr21cm.io import headings
from xr21cm.spectra import raw, spans, tracing
from xr21cm.spectra.averaging import BOUNDS, check_weights
from xr21cm.spectra.times import to_utc

MAX_LST_ERROR = 0.1  # hours


class Role(NamedTuple):
    """How a variable is recognised: by its bare name, or by its CF standard name."""

    pattern: str
    standard_names: tuple[str, ...] = ()


ROLES: Mapping[str, Role] = {
    "freq": Role(r"f|nu|ν|freqs?|frequency|frequencies", ("radiation_frequency",)),  # noqa: RUF001
    "antenna_temperature": Role(
        r"(ant|antenna|sky|brightness)?(t|temp|temperatures?)|t(a|b|ant|antenna|sky|obs)|spectrum|spectra",
        ("brightness_temperature",),
    ),
    "weight": Role(r"w|wt|wts|weights?|nsamples?|ivar|inversevariance", ("number_of_observations",)),
    "flag": Role(r"(rfi)?(flags?|flagged)|rfi|bad", ("status_flag", "quality_flag")),
    "good": Role(r"good|valid|use|ok|keep"),
    "mask": Role(r"(rfi)?(mask|masked)"),
    "sigma": Role(
        r"t?(sigma|err|errors?|std|stddev|stderr|rms|uncertainty)t?|noise|noiselevel",
        ("brightness_temperature standard_error",),
    ),
    "variance": Role(r"t?var(iance)?t?"),
    "integration_time": Role(r"t(int|exp)|(int|integration|exp|exposure)(time|s)?|duration"),
    "time": Role(r"times?|utc|(utc)?(date|datetime|timestamp)|m?jd|juliandate|unixtime", ("time",)),
    "lst": Role(r"lsts?|(local)?siderealtime"),
    "latitude": Role(r"(site)?(lat|latitude)", ("latitude",)),
    "longitude": Role(r"(site)?(lon|long|longitude)", ("longitude",)),
    "height": Role(r"(site)?height", ("height_above_reference_ellipsoid", "altitude")),
}


def from_xarray(obj: xr.Dataset | xr.DataArray, site: "SiteLike | None" = None) -> xr.Dataset:
    """Spectra as `antenna_temperature(freq[, lst])` in K and `weight`. Dask arrays stay lazy.

    Variables are found by name or CF attributes, and converted by their `units`. Flagged values become NaN
    at weight 0. Standard errors become `weight` and `noise_level`. Spectra that are averages state their
    `time_start` and `time_end`, or CF's `bounds`. A Dataset that already has an `antenna_temperature` keeps
    its other variables.

    Parameters
    ----------
    obj
        Temperatures on a frequency axis and at most one axis of time or LST.
    site
        As for `xr21cm.observe`; it replaces the data's own. Times and a site give the `lst` coordinate.
    """
    if isinstance(obj, xr.DataArray):
        obj = obj.rename("antenna_temperature").to_dataset().assign_attrs(_stated_site(obj.attrs))
    if not isinstance(obj, xr.Dataset):
        raise InputError(f"Spectra must be an xarray object; got {type(obj).__name__}. See spectra.read.")
    if "switch_ratio" in obj and "antenna_temperature" not in obj:
        raise raw.needs_calibrating("These are switch ratios")
    ds = _with_site(_with_weights(_with_axes(_renamed(spans.from_cf(tracing.untraced(obj))))), site)
    return label(tracing.traced(ds.transpose("freq", "lst", ..., missing_dims="ignore")))


def _stated_site(attrs: Mapping[Hashable, object]) -> dict[str, object]:
    names = list(map(str, attrs))
    found = {role: headings.matching(names, ROLES[role].pattern) for role in Site._fields}
    return {role: list(attrs.values())[hits[0]] for role, hits in found.items() if len(hits) == 1}


def _renamed(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with each recognised variable named after its role."""
    import cf_xarray  # noqa: F401

    ours = "antenna_temperature" in ds.variables
    names: dict[str, Hashable] = {role: role for role in ROLES if role in ds.variables}
    standard = ds.cf.standard_names

    def claim(role: str, found: list[Hashable]) -> None:
        found = [name for name in found if name not in names.values()]
        if role in names or not found:
            return
        if len(found) > 1:
            raise InputError(
                f"{' and '.join(map(repr, found))} could each be {role}. Rename one to {role!r}."
            )
        names[role] = found[0]

    def with_units(spellings: Mapping[str, float], among: Iterable[Hashable]) -> list[Hashable]:
        return [n for n in among if ds[n].ndim and str(ds[n].attrs.get("units", "")).lower() in spellings]

    for role, (_, standard_names) in ROLES.items():
        claim(role, [name for key in standard_names for name in standard.get(key, [])])
    if "sample_time" not in ds.variables:
        claim("time", [n for n in ds.coords if ds[n].dtype.kind == "M" and ds[n].ndim and n not in BOUNDS])
    # A scalar `noise_level`, or a posterior's `noise`, is no error bar.
    free = [str(n) for n in ds.variables if n != "noise_level" and "draw" not in ds[n].dims]
    free += ["noise_level"] * ("noise_level" in ds.variables and ds.noise_level.ndim > 0)
    for role, (pattern, _) in ROLES.items():
        claim(role, [free[k] for k in headings.matching(free, pattern)])
    claim("freq", with_units(units.SPELLINGS["MHz"], ds.coords))
    claim("antenna_temperature", with_units(units.SPELLINGS["K"], ds.data_vars))
    claim("antenna_temperature", [name for name in ds.data_vars if ds[name].ndim])
    for role in ("freq", "antenna_temperature"):
        if role not in names:
            raise InputError(
                f"None of {list(ds.variables)} is recognisable as {role}. Rename one to {role!r}."
            )
    ds = ds.copy()
    for role, name in names.items():
        bare, unit = headings.split(str(name))
        if unit := unit or (bare if role == "time" and ds[name].dtype.kind in "fiu" else ""):
            ds.variables[name].attrs.setdefault("units", unit)
    if not ours:
        ds = ds.drop_vars(set(ds.variables) - {*names.values(), ON_MOON, "noise_level", *BOUNDS})
    return ds.rename_vars({name: role for role, name in names.items() if name != role})


def _scaled(ds: xr.Dataset, name: str, unit: str) -> xr.Variable:
    values = ds.variables[name]
    if values.dtype.kind not in "fiu":
        raise InputError(f"{name} has the type {values.dtype}. It must hold real numbers.")
    factor = units.factor(str(values.attrs.get("units", "")), unit, name)
    floats = values.to_base_variable().astype(float, copy=False)
    return floats if factor == 1 else xr.Variable(floats.dims, (floats * factor).data)


def _with_axes(ds: xr.Dataset) -> xr.Dataset:
    """`ds` on ascending `freq` and, if it is resolved in time, on `lst` in time order."""
    if ds.freq.ndim != 1 or ds.freq.dims[0] not in ds.antenna_temperature.dims:
        raise InputError("The temperatures need one frequency axis. Keep a single channel as freq=[...].")
    freq = _scaled(ds, "freq", "MHz").to_numpy()
    # Rounding lets channels that were given in Hz or GHz equal the same ones in MHz.
    axes: dict[str, np.ndarray] = {
        "freq": frequencies(freq if (freq == ds.freq.data).all() else freq.round(12))
    }
    if "time" in ds.variables:
        axes["time"] = to_utc(ds.time.to_numpy(), str(ds.time.attrs.get("units", "")))
    if "lst" in ds.variables:
        axes["lst"] = _scaled(ds, "lst", "hour").to_numpy()
        if not (np.abs(axes["lst"]) <= 48).all():
            raise InputError("lst has missing values, or is not in hours. Fill it in, or state its unit.")
    clocks = {ds[name].dims for name in axes if name != "freq"} - {()}
    if len(clocks) > 1 or any(len(dims) > 1 or dims == ds.freq.dims for dims in clocks):
        raise InputError("time and lst must share one dimension of their own. Stack the nights along it.")
    dims = {ds.freq.dims[0]: "freq", **{dim: "lst" for (dim,) in clocks}}
    for name in set(axes) - {"freq"}:
        if clocks and not axes[name].ndim:
            del axes[name]
            ds = ds.drop_vars(name)
    ds = ds.drop_vars([*axes, *dims], errors="ignore").rename_dims({k: v for k, v in dims.items() if k != v})
    for dim in set(ds.antenna_temperature.dims) - {"freq", "lst"}:
        if ds.sizes[dim] != 1:
            raise InputError(
                f"The temperatures have a dimension {dim!r} of length {ds.sizes[dim]} that is neither "
                "frequency nor time. Select one along it, or give it a time coordinate."
            )
        ds = ds.squeeze(dim, drop=True)
    if len(axes) > 1 and not clocks:
        timed = {"antenna_temperature", "foreground_temperature", "kernel", "sky_fraction", "offset"}
        ds = ds.assign({name: ds[name].expand_dims("lst") for name in timed & set(ds.data_vars)})
    ds = ds.assign_coords(
        {name: ("freq" if name == "freq" else "lst", np.ravel(v)) for name, v in axes.items()}
    )
    for name in set(BOUNDS) & set(ds.variables):
        if "time" not in axes or ds[name].size != ds.sizes["lst"]:
            raise InputError(f"{name} needs a time coordinate, and one value for each time.")
        ds = ds.assign_coords({name: ("lst", np.ravel(ds[name]).astype("datetime64[ns]"))})
    if not ds.antenna_temperature.size:
        raise InputError("The spectra have no times left. Check the selection.")
    if "time" in axes and np.unique(axes["time"]).size < axes["time"].size:
        raise InputError("Two spectra have the same time, so they would count twice. Remove the repeat.")
    for name in {"freq", "time"} & set(axes):
        if (ds[name].to_numpy()[1:] < ds[name].to_numpy()[:-1]).any():
            ds = ds.sortby(name)
    return ds


def _with_plain_errors(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with any variances as `sigma`, and with any integration times in `weight`."""
    if "variance" in ds.variables:
        if "sigma" in ds.variables or (ds.variance.chunks is None and (ds.variance < 0).any()):
            raise InputError(
                "The variances are negative, or stand beside standard errors. Keep one, positive."
            )
        unit = re.sub(r"(\^|\*\*)?[2²]$", "", ds.variance.attrs.get("units", ""))
        ds = ds.assign(sigma=np.sqrt(ds.variance).assign_attrs(units=unit)).drop_vars("variance")
    if "integration_time" in ds.variables and ds.integration_time.ndim:
        length = ds.integration_time.variable
        length = length / np.timedelta64(1, "s") if length.dtype.kind == "m" else length
        ds = ds.assign(weight=ds.variables.get("weight", 1) * length).drop_vars("integration_time")
    return ds


def _with_weights(ds: xr.Dataset) -> xr.Dataset:
    temperature = _scaled(ds, "antenna_temperature", "K")
    if "mask" in ds.variables:
        raise InputError("A mask may mark the good values or the bad. Rename it to 'good' or to 'flag'.")
    ds = _with_plain_errors(ds)
    for name in {"weight", "flag", "good", "sigma"} & set(ds.variables):
        if not set(ds[name].dims) <= set(temperature.dims) or ds[name].dtype.kind not in "fiub":
            raise InputError(f"{name} must hold numbers on the temperatures' dimensions, {temperature.dims}.")
        if name in ("weight", "sigma") and ds[name].chunks is None and ds[name].size:
            usable = np.isfinite(ds[name]) & (ds[name] > 0) if name == "sigma" else ds[name].notnull()
            if not usable.any():
                raise InputError(
                    f"{name} has no usable value, so all would be flagged. Fill it in, or drop it."
                )
    good = xr.ufuncs.isfinite(temperature)
    if "flag" in ds.variables:
        good = good & (ds.flag.variable == 0)
    if "good" in ds.variables:
        good = good & (ds.good.variable > 0)
    given = ds.weight.variable.astype(float, copy=False) if "weight" in ds.variables else 1.0
    weight = xr.where(good & ~np.isnan(given), given, 0.0, keep_attrs=False)
    if weight.chunks is None:
        check_weights(weight.to_numpy())
    if "sigma" in ds.variables:
        own = ds.antenna_temperature.attrs.get("units", "")
        if not ds.sigma.attrs.get("units") and units.factor(own, "K", "antenna_temperature") != 1:
            raise InputError(f"The temperatures are in {own}, but their errors state no unit. State it.")
        sigma = _scaled(ds, "sigma", "K")
        inverse = xr.where(weight > 0, 1, np.nan) * sigma.where((sigma > 0) & (sigma < np.inf)) ** -2
        mean = inverse.mean()
        weight, ds = (inverse / mean).fillna(0), ds.assign(noise_level=((), (mean**-0.5).data))
    elif "noise_level" in ds.variables:
        ds = ds.assign(noise_level=_scaled(ds, "noise_level", "K"))
    flagged = temperature.copy(deep=False, data=temperature.where(weight != 0).data)
    flagged.encoding = {}
    ds = ds.drop_vars(["flag", "good", "sigma", "weight"], errors="ignore")
    return ds.assign(antenna_temperature=flagged, weight=(weight.dims, weight.data))


def _with_site(ds: xr.Dataset, site: "SiteLike | None") -> xr.Dataset:
    stated = _stated_site(ds.attrs) | {name: ds[name] for name in Site._fields if name in ds.variables}
    body = ["moon"] if ds.variables.get(ON_MOON) else []
    ds = ds.drop_vars([*Site._fields, ON_MOON], errors="ignore")
    own = None
    if {"latitude", "longitude"} <= set(stated):
        own = locate([*body, *(_position(name, stated.get(name, 0.0)) for name in Site._fields)])
    place = own if site is None else locate(site)
    if place is None:
        return ds
    ds = ds.assign_coords(place.coords())
    if "time" not in ds.variables or "sample_lst" in ds.variables:
        return ds
    # Imported here, because fitting a ready kernel must not need ERFA.
    from xr21cm.core.geometry import sidereal_time

    lst = sidereal_time(ds.time.to_numpy(), place)
    if "lst" in ds.variables and own in (None, place):
        error = np.abs((ds.lst.to_numpy() - lst + 12) % 24 - 12).max()
        if error > MAX_LST_ERROR:
            raise InputError(
                f"The stated LSTs are up to {error:.2f} h from those of the times at {place}. "
                "Check that the times are UTC, the longitude is east, and the unit of the LSTs."
            )
    return ds.assign_coords(lst=lst)


def _position(name: str, value: object) -> float:
    unit = "m" if name == "height" else "degree"
    distinct = np.unique(in_units(value, unit, name))
    if distinct.size != 1:
        raise InputError(f"{name} has {distinct.size} values. Give the spectra of one site.")
    return float(distinct[0])
