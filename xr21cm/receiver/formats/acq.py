"""EDGES' raw .acq files, through read-acq. Spectra are decoded only when they are needed."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from xr21cm.core.errors import InputError, import_extra
from xr21cm.core.quantities import FREQ_RANGE, Floats
from xr21cm.io import sources
from xr21cm.spectra.times import to_utc


def read(path: Path) -> xr.Dataset:
    """`switch_ratio(freq, lst)` for each whole cycle of the switch, with its `time`."""
    if path.suffix.lower() == ".gz":
        # read-acq seeks in a plain file.
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, path.stem)
            plain.write_bytes(sources.read_bytes(path))
            return read(plain).compute()
    import dask
    import dask.array

    read_acq = import_extra("read_acq", "receiver")
    sources.check_size(path.stat().st_size)
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() != b"\n":
            raise InputError("It is cut short within a line. Copy it again, or delete that last line.")
    with sources.decoding("acq file"), warnings.catch_warnings():
        # read-acq skips a damaged entry with a warning.
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", message=r"(?s).*has no value")
        header, cycles = read_acq.read_metadata(path)
    if not len(cycles["times"]):
        raise InputError("It is cut short before the switch has made one whole cycle. Copy it again.")
    count = header["nfreq"]
    freq = header["freq_min"] + np.arange(count) * (header["freq_max"] - header["freq_min"]) / count
    times = to_utc(cycles["times"][:, 0].astype(str))
    task = dask.delayed(_decode)(path.resolve(), (count, times.size))
    ratio = dask.array.from_delayed(task, (count, times.size), float)
    ds = xr.Dataset({"switch_ratio": (("freq", "lst"), ratio)}, {"freq": freq, "time": ("lst", times)})
    return ds.isel(freq=slice(int(np.searchsorted(freq, FREQ_RANGE[0])), None))


def _decode(path: Path, shape: tuple[int, int]) -> Floats:
    read_acq = import_extra("read_acq", "receiver")
    with sources.blaming(path), sources.decoding("acq file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ratio = read_acq.decode_file(path, progress=False)[0]
        # A file that is still being written has grown since it was listed.
        return ratio[:, : shape[1]].reshape(shape)
