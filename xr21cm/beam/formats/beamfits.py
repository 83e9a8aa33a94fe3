"""pyuvdata's beam FITS files, read by pyuvdata."""

import re
from collections.abc import Iterator

import numpy as np

from xr21cm.beam.formats.pattern import File, Pattern, from_healpix, from_linear
from xr21cm.core.errors import InputError, import_extra
from xr21cm.io import fits, sources

NAME = "pyuvdata beamfits"
# AIPS codes. The cross products are no antenna's power.
_FEEDS = {-5: "xx", -6: "yy", -1: "rr", -2: "ll", 1: "pi"}


def recognises(head: str) -> bool:
    return head.startswith("simple  =") and bool(re.search(r"btype   = '(power|efield|intensity)", head))


def patterns(file: File) -> Iterator[Pattern]:
    if "BANDPARM" not in fits.open_whole(file.content) and b"pyuvdata" in file.content[: 2**16]:
        raise InputError(f"It ends at byte {len(file.content)}, before the BANDPARM table. Copy it again.")
    pyuvdata = import_extra("pyuvdata", "beamfits")
    with sources.decoding("beamfits file"):
        beam = pyuvdata.UVBeam()
        # Old files do not state the mount, which plays no part here.
        beam.read_beamfits(str(file.path), mount_type="fixed")
        if beam.beam_type == "efield":
            beam.efield_to_power(calc_cross_pols=False)
    codes = list(beam.polarization_array)
    feeds = {name: codes.index(code) for code, name in _FEEDS.items() if code in codes}
    if not feeds:
        raise InputError(f"It has only the cross products {codes}. Write it with xx or yy.")
    # Where the file says which way its feeds point, they are also known as ee and nn.
    pointing = beam.get_x_orientation_from_feeds()
    compass = {
        pyuvdata.utils.polnum2str(codes[k], x_orientation=pointing): k for k in feeds.values() if pointing
    }
    chosen = file.component(feeds | compass | {name[0]: k for name, k in feeds.items() if name != "pi"})
    power = beam.data_array[:, chosen].real.sum(axis=0).reshape(beam.Nfreqs, -1).astype(float)
    if not np.isfinite(power).all():
        raise InputError("The primary HDU has NaN or infinite values. Set them to 0 if they have no power.")
    power = from_linear(power, is_field=False)
    if beam.pixel_coordinate_system == "healpix" and beam.nside <= fits.MAX_NSIDE:
        sources.check_size(8 * 12 * beam.nside**2 * beam.Nfreqs)
        maps = np.full((beam.Nfreqs, 12 * beam.nside**2), np.nan)
        with sources.decoding("HPX_INDS table"):
            maps[:, beam.pixel_array] = power
        theta, phi, power = from_healpix(maps, beam.ordering == "nested")
    elif beam.pixel_coordinate_system == "az_za":
        phi, theta = (np.degrees(grid).ravel() for grid in np.meshgrid(beam.axis1_array, beam.axis2_array))
    else:
        raise InputError(f"Its grid must be az_za, or HEALPix up to nside {fits.MAX_NSIDE}. Regrid it.")
    quantity = f"{_FEEDS[codes[chosen]]} power"
    for freq, one in zip(beam.freq_array.ravel() / 1e6, power, strict=True):
        yield Pattern(freq, theta, phi, one, quantity, counted=True)
