"""The settings of nested sampling. They import nothing heavy."""

import numbers
from dataclasses import dataclass

from xr21cm.core.errors import InputError

MAX_LIVE = 200_000


@dataclass(frozen=True)
class Nested:
    """BlackJAX's nested slice sampler, as a `sampler=` for a fit.

    Parameters
    ----------
    n_live
        Live points. The default is 100 per parameter, or is set by `precision` if guided.
    num_inner_steps
        Slice steps for each new point. The default is 12 per parameter, or 1 per parameter if guided.
    num_delete
        Points replaced at a time. The default is a fifth of the live points, or half if guided.
    guided
        True samples in straightened coordinates from a fitted proposal. False is the plain recipe of Tutt
        et al. 2026, who use 400 live points and 12 steps per parameter for science, and 25 and 5 for timing.
    max_iterations
        The run stops here, and says so.
    """

    n_live: int | None = None
    num_inner_steps: int | None = None
    num_delete: int | None = None
    guided: bool = True
    max_iterations: int = 200_000

    def __post_init__(self) -> None:
        for name in ("n_live", "num_inner_steps", "num_delete", "max_iterations"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Integral) and int(value) > 0):
                raise InputError(f"{name} must be a positive whole number; got {value!r}.")
        if (self.n_live or 0) > MAX_LIVE:
            raise InputError(
                f"n_live is above the limit of {MAX_LIVE:,}. Use the default sampler for precision."
            )
