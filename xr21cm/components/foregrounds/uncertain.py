"""The stated sky and instrument, with the errors that their budget allows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from xr21cm.components.base import Component, Stage
from xr21cm.components.draft import Draft
from xr21cm.components.world import World
from xr21cm.core.errors import InputError, check_seed
from xr21cm.forward.budget import Given, as_budget, budget_of, has_budget

_SKY_STREAM, _OWN_STREAM = 4, 5
_OF_REGIONS = ("beta", "scale", "sky_offset")
EXACT = "observe(..., uncertainty=None)"


@dataclass(frozen=True)
class UncertainSky(Component):
    """A fit integrates the errors out, for all its antennas at once: see `fitting/uncertain.py`.

    A simulation draws one world. `given` changes the observation's budget as `uncertainty=` does the default
    one, and a dict may also hold `sky_seed`, with which several antennas get one sky.
    """

    given: Given = True
    name, stage = "uncertain-sky", Stage.FOREGROUND

    def build(self, draft: Draft) -> None:
        for name in draft.registry.overrides.keys() & _OF_REGIONS:
            raise InputError(
                f"Under an error budget {name} is integrated out, and has no prior to set. Set the budget's "
                f"sky instead, or fit regions to an exact sky with {EXACT}."
            )
        # A gain multiplies the whole model, which differs from the data by parts in 1e5.
        draft.fixed = np.where(draft.measurement.weight > 0, draft.measurement.data, 0)

    def simulate(self, world: World) -> None:
        from xr21cm.uncertainty.worlds import draw_world

        given, seed = self.given, world.seed
        if isinstance(given, Mapping):
            given = dict(given)
            seed = check_seed(given.pop("sky_seed", seed))
        budget = as_budget(given, budget_of(world.stated) if has_budget(world.stated) else None)
        assert budget is not None
        drawn = draw_world(
            world.actual, budget, np.random.default_rng([seed, _SKY_STREAM]), world.rng(_OWN_STREAM)
        )
        world.actual, world.gain = drawn.observation, world.gain * drawn.gain
        world.after_beam.append(drawn.offset)
        world.nearby.append(drawn.sun)
        world.truth |= drawn.truth
