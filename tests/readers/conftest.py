"""One lopsided antenna, written in every format."""

import healpy
import numpy as np
import pytest
from astropy.io import fits

from xr21cm import beam


def fields(theta, phi, freq):
    """The theta and phi components of a field with no symmetry, smooth in signed and over-range angles."""
    theta, phi = np.radians(theta), np.radians(phi)
    x, y, z = np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)
    size = 2 + z + 0.5 * x + 0.2 * y * freq / 60
    return size * np.cos(phi) * np.exp(0.3j), -size * np.sin(phi) * np.exp(1.1j)


def power(theta, phi, freq):
    return sum(np.abs(part) ** 2 for part in fields(theta, phi, freq))


def rows(template, *columns):
    return "".join(template.format(*row) + "\n" for row in zip(*columns, strict=True))


class Antenna:
    """Writers of file content. `theta` varies fastest unless `shuffle` gives a seed."""

    FREQ = (60.0, 75.0)
    power = staticmethod(power)

    def __init__(self, theta=range(0, 181, 30), phi=range(0, 361, 45), shuffle=None):
        self.sizes = len(theta), len(phi)
        self.theta, self.phi = (grid.ravel() * 1.0 for grid in np.meshgrid(theta, phi))
        if shuffle is not None:
            order = np.random.default_rng(shuffle).permutation(self.theta.size)
            self.theta, self.phi = self.theta[order], self.phi[order]

    def truth(self, like):
        grid = np.meshgrid(like.freq, like.theta, like.phi, indexing="ij")
        return beam.from_grid(power(*grid[1:], grid[0]), freq=like.freq, theta=like.theta, phi=like.phi)

    def parts(self, freq):
        a, b = fields(self.theta, self.phi, freq)
        return a.real, a.imag, b.real, b.imag

    def decibels(self, freq):
        return 10 * np.log10(power(self.theta, self.phi, freq))

    def feko(self, request="FarField1"):
        names = '"Theta" "Phi" "Re(Etheta)" "Im(Etheta)" "Re(Ephi)" "Im(Ephi)""Gain(Total)"'
        return "##File Type: Far field\n** comment\n" + "".join(
            f"\n#Request Name: {request}\n#Frequency: {freq * 1e6:.8E}\n#Coordinate System: Spherical\n"
            f"#No. of Theta Samples: {self.sizes[0]}\n#No. of Phi Samples: {self.sizes[1]}\n# {names}\n"
            + rows(" {:.8E}" * 7, self.theta, self.phi, *self.parts(freq), self.decibels(freq))
            for freq in self.FREQ
        )

    def cst(self, column="Abs(Dir.)[dBi   ]", convert=lambda linear: 10 * np.log10(linear), freq=60.0):
        values = convert(power(self.theta, self.phi, freq))
        header = f"Theta [deg.]  Phi   [deg.]  {column}   Ax.Ratio[dB    ]\n{'-' * 60}\n"
        return header + rows("{:8.3f} {:8.3f} {:14.6e}   4.000e+01", self.theta, self.phi, values)

    def ffs(self):
        powers = "".join(f"0.4\n0.4\n0.5\n{freq * 1e6:e}\n\n" for freq in self.FREQ)
        return (
            "// CST Farfield Source File\n \n// Version:\n3.0 \n\n// Data Type\nFarfield \n\n"
            f"// #Frequencies\n2\n\n// Radiated/Accepted/Stimulated Power , Frequency \n{powers}"
        ) + "".join(
            f"\n// >> Total #phi samples, total #theta samples\n{self.sizes[1]} {self.sizes[0]}\n\n"
            "// >> Phi, Theta, Re(E_Theta), Im(E_Theta), Re(E_Phi), Im(E_Phi): \n"
            + rows("{:8.3f} {:8.3f}" + " {:.8e}" * 4, self.phi, self.theta, *self.parts(freq))
            for freq in self.FREQ
        )

    def hfss(self):
        return '"Freq [GHz]","Phi [deg]","Theta [deg]","dB(GainTotal) []"\n' + "".join(
            rows(f"{freq / 1000}" + ",{:g},{:g},{:.8f}", self.phi, self.theta, self.decibels(freq))
            for freq in self.FREQ
        )

    def hfss_cuts(self):
        theta = np.unique(self.theta)
        cuts = [(freq, phi) for freq in self.FREQ for phi in np.unique(self.phi)]
        # HFSS picks a unit for each column.
        units = [("mV", 1e3) if k % 2 else ("V", 1) for k in range(len(cuts))]
        names, columns = [], []
        for (freq, phi), (unit, scale) in zip(cuts, units, strict=True):
            names.append(f"\"mag(rETotal) [{unit}] - Freq='{freq / 1000}GHz' Phi='{phi:g}deg'\"")
            columns.append(scale * np.sqrt(power(theta, phi, freq)))
        return f'"Theta [deg]",{",".join(names)}\n' + rows("{:g}" + ",{:.8f}" * len(cuts), theta, *columns)

    def hfss_fields(self):
        names = "Freq[MHz],Phi[deg],Theta[deg],re(rETheta)[V],im(rETheta)[V],re(rEPhi)[V],im(rEPhi)[V]\n"
        return names + "".join(
            rows(f"{freq}" + ",{:.8f}" * 6, self.phi, self.theta, *self.parts(freq)) for freq in self.FREQ
        )

    def edges(self, cell="{:9.3f}"):
        elevation, azimuth = np.arange(0, 91, 15), np.arange(0, 360, 30)
        text = ""
        for freq in self.FREQ:
            gain = 10 * np.log10(power(90 - elevation[:, None], -azimuth, freq) / 8)
            text += f"#FREQUENCY {freq:3.0f} MHz amp in dB s11   -1.262 dB\n#     "
            text += "".join(f"{one:9d}" for one in elevation) + "\n"
            text += rows("az {:3d} " + cell * elevation.size, azimuth, *gain)
        return text

    def nec(self):
        """In the spelling of the original Fortran program."""
        text = "   NUMERICAL ELECTROMAGNETICS CODE (NEC-2D)\n"
        for freq in self.FREQ:
            a, b = fields(self.theta, self.phi, freq)
            text += (
                f"\n  FREQUENCY= {freq:.4E} MHZ\n\n  - - - RADIATION PATTERNS - - -\n\n  THETA  PHI  VERT.\n"
            )
            text += " DEGREES  DEGREES  DB  DB  DB  RATIO  DEG.  VOLTS/M  DEGREES  VOLTS/M  DEGREES\n"
            row = "{:8.2f}{:9.2f} -999.99  1.00  1.00  .00000  .00  LINEAR" + "{:15.5E}{:9.2f}" * 2
            text += rows(row, self.theta, self.phi, abs(a), np.angle(a, True), abs(b), np.angle(b, True))
        return text + "\n\n RUN TIME =     0.150\n"

    def healpix(self, path, nside=16, nest=False, unit="", upper_only=False):
        theta, phi = np.degrees(healpy.pix2ang(nside, np.arange(12 * nside**2), nest))
        maps = np.array([power(theta, phi, freq) for freq in self.FREQ])
        maps = 10 * np.log10(maps) if unit == "dBi" else maps
        maps[:, (theta > 90.001) & upper_only] = healpy.UNSEEN
        names = [f"GAIN_{freq:g}MHz" for freq in self.FREQ]
        healpy.write_map(
            path, maps, nest, column_names=names, column_units=unit, partial=upper_only, dtype=float
        )
        with fits.open(path, mode="update") as hdus:
            hdus[1].add_datasum()
        return path


@pytest.fixture(scope="session")
def antenna():
    return Antenna


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Write text or bytes to a file of this name, and return its path."""
    folder = tmp_path_factory.mktemp("files")

    def save(content, name="file.txt"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return save
