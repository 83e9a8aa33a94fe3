"""A pattern that a solver gave in its own axes, brought to the ground's."""

import numpy as np
from scipy.interpolate import NdBSpline, make_interp_spline

from xr21cm.core.errors import InputError
from xr21cm.core.quantities import Floats


def frame_from(first: Floats, second: Floats, names: str) -> Floats:
    """Right-handed unit vectors as rows: along `first`, toward `second`, and normal to both."""
    normal = np.cross(first, second)
    if not np.linalg.norm(normal) > 1e-6 * np.linalg.norm(first) * np.linalg.norm(second):
        raise InputError(f"Its {names} are parallel or zero, so they give no axes. Correct them.")
    axes = np.array([first, np.cross(normal, first), normal])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def upright_turn(axes: Floats) -> float | None:
    """The degrees by which the (x, y, z) rows of `axes` are turned about the zenith, or None if they tilt."""
    upright = axes[2, 2] > 0 and np.hypot(*axes[2, :2]) < 1e-6
    return float(np.degrees(np.arctan2(axes[0, 1], axes[0, 0]))) if upright else None


def tilted(power: Floats, theta: Floats, phi: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """(freq, theta, phi) `power` about the rows of `axes`, as cubic splines give it about the ground's.

    Returns it with its new phi. Angles are in degrees.
    """
    if theta[-1] < 180 - 1e-3:
        raise InputError(
            f"Its axes are tilted, but theta stops at {theta[-1]:g}, so a part of the sky has no pattern. "
            "Export the whole sphere, or use the global axes."
        )
    around = np.linspace(0, 360, max(phi.size, 2 * theta.size - 2), endpoint=False) if phi.size < 4 else phi
    down, across = np.radians(np.meshgrid(theta, around, indexing="ij"))
    ground = np.stack([np.sin(down) * np.cos(across), np.sin(down) * np.sin(across), np.cos(down)], axis=-1)
    x, y, z = np.moveaxis(ground @ axes.T, -1, 0)
    own = np.degrees([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])
    own[1] = (own[1] - phi[0]) % 360 + phi[0]
    closed = np.concatenate([power, power[..., :1]], axis=-1).T
    in_phi = make_interp_spline(
        np.append(phi, phi[0] + 360), closed, 3 if phi.size > 2 else 1, bc_type="periodic"
    )
    in_both = make_interp_spline(theta, in_phi.c, min(3, theta.size - 1), axis=1)
    spline = NdBSpline((in_both.t, in_phi.t), in_both.c, (in_both.k, in_phi.k))
    # A spline can dip just below zero beside a null.
    return np.moveaxis(spline(np.moveaxis(own, 0, -1)), -1, 0).clip(0), around
