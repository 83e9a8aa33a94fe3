import jax.numpy as jnp


class UnitNoise:
    """The part of a `Block` whose features are its residuals, in deviations of a known noise."""

    def misfit(self, features):
        return features

    def log_likelihood(self, values, misfit):
        return -misfit @ misfit / 2

    def weights(self, values, misfit):
        return jnp.ones(())
