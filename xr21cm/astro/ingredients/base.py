"""What an ingredient is: its parameters, and the stages of the model that it alters."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from jax import Array
from jax.typing import ArrayLike

from xr21cm.models.priors import Prior

Values = Mapping[str, Any]  # each parameter and constant, as a traced or plain scalar


class Parameter(NamedTuple):
    """A parameter's default prior, its fiducial value, and the range in which the model holds."""

    prior: Prior
    fiducial: float
    limits: tuple[float, float]
    units: str = "1"


class Sources(NamedTuple):
    """The comoving star-formation rate density in Msun/yr/Mpc^3, and it times each yield. All are (node,)."""

    stars: Array
    lyman: Array  # photons per baryon at 10.2 to 13.6 eV
    ionising: Array  # escaping photons per baryon
    xrays: Array  # erg/s per Msun/yr


class Ingredient:
    """An effect. Override the stages that it alters; all but `tables` are traced by JAX."""

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    alters_gas: ClassVar[bool] = True  # and with it the 21-cm signal
    alters_galaxies: ClassVar[bool] = False  # the luminosity function

    def tables(self, steps: int) -> Any:
        """The tree of fixed arrays that later stages get as `table`, for that many time steps."""
        return None

    def efficiency_factor(self, z: ArrayLike, params: Values) -> Array | None:
        """What multiplies f_star0 at each `z`, if anything does. The efficiency then stops at 1."""
        return None

    def attenuation(self, z: Array, magnitude: Array, params: Values) -> Array | float:
        """How much fainter, in magnitudes, a galaxy that is seen at `magnitude` has been made."""
        return 0.0

    def scatter(self, params: Values) -> Array | None:
        """The deviation of the magnitudes of galaxies in haloes of one mass, if there is any."""
        return None

    def sources(self, table: Any, sources: Sources, params: Values) -> Sources:
        """`sources` with any of its own."""
        return sources

    def cooling(self, z: ArrayLike, params: Values) -> Array | None:
        """Its part of -dlnT/dlna at each `z`, if it has one. It acts in the dark ages too."""
        return None

    def heaters(self, table: Any, sources: Sources, params: Values) -> Any:
        """A tree of arrays along the time steps, one row of which `heating` gets; or None."""
        return None

    def heating(self, heater: Any, temperature: Array) -> tuple[Array, Array]:
        """The gain in K and the damping of one time step, in which dT = gain - damping T.

        It is called only where `heaters` gave something, so an ingredient overrides both or neither.
        """
        raise NotImplementedError(f"{type(self).__name__} defines heaters, so it must define heating too.")

    def radio_temperature(self, table: Any, sources: Sources, params: Values) -> Array | float:
        """What it adds to the background at 21 cm, in K at each node."""
        return 0.0
