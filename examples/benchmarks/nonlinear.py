"""The fit under an error budget, beside an importance sampler on the whole non-linear model.

    python examples/benchmarks/nonlinear.py [--draws 3000]

The model here is written apart from the package's: a sum over the pixels of a coarse sky, under an analytic
beam. Every error, every strength, the noise and the signal are drawn. The errors are drawn from their prior,
except along the directions that the data pin, where a random equation is solved for them (randomise, then
optimise: Bardsley et al. 2014). The weights are exact.
"""

import argparse

import healpy
import numpy as np
from numpy.polynomial import legendre
from scipy import special, stats

import xr21cm
from xr21cm.core.geometry import to_local
from xr21cm.core.sites import locate
from xr21cm.fitting.model import model_for
from xr21cm.forward.budget import Budget
from xr21cm.uncertainty import fields

NSIDE, FREQ, NOISE = 4, np.arange(50.0, 201, 4), 0.02
PRIORS = {
    "amplitude": (0, 0.5),
    "centre": (60, 120),
    "width": (6, 14),
    "noise": xr21cm.LogUniform(0.002, 0.2),
}
BUDGET, X = Budget(ripple=0), np.log(FREQ / 100)[:, None] ** np.arange(6)
ANTENNA = np.array([np.radians(BUDGET.tilt), np.radians(BUDGET.tilt), BUDGET.size, BUDGET.beam_width])


def stated_beam(freq, cosine):
    width = np.radians(70) * (freq / 100) ** -0.5
    return np.exp(-4 * np.log(2) * (np.arccos(np.clip(cosine, -1, 1)) / width) ** 2)


def observation():
    theta = np.arange(0.0, 90.1, 0.5)
    power = stated_beam(FREQ[:, None], np.cos(np.radians(theta)))[..., None] * np.ones(90)
    beam = xr21cm.beam.from_grid(power, freq=FREQ, theta=theta, phi=np.arange(0.0, 360, 4))
    sky = xr21cm.sky.synthetic(NSIDE)
    return xr21cm.observe(sky, beam, "reach", "2019-10-01", "5min", uncertainty={"ripple": 0})


class Truth:
    """The spectrum, for a vector of fields, sky-wide terms, antenna, gain and offset."""

    def __init__(self, ds):
        vectors = np.array(healpy.pix2vec(NSIDE, np.arange(ds.sizes["pixel"])))
        local = to_local(ds.time.to_numpy(), locate(ds), ds.pixel.attrs["frame"])[0] @ vectors
        up = local[2] > 0
        self.local, cosines = local[:, up], vectors[:, up].T @ vectors[:, up]
        ratio = FREQ[:, None] / float(ds.reference_freq)
        self.sky = (ds.sky_temperature.to_numpy() - 2.725)[up] * ratio ** -ds.spectral_index.to_numpy()[up]
        spectra = [fields.angular_power(angle) for angle in fields.ANGLES[:2]]
        self.correlations = [
            legendre.legval(cosines, (2 * np.arange(c.size) + 1) * c / (4 * np.pi)) for c in spectra
        ]
        self.correlations.append(np.eye(up.sum()) * fields.cell_variance(up.size))
        self.ends = np.cumsum([5 * up.sum(), 6, 4, 3])

    def seen(self, antenna):
        east, north, size, taper = antenna
        cosine = (
            np.array([np.sin(east), np.sin(north), np.sqrt(1 - np.sin(east) ** 2 - np.sin(north) ** 2)])
            @ self.local
        )
        beam = stated_beam(FREQ[:, None] * np.exp(size), cosine) * np.exp(-taper * (1 - cosine**2))
        return beam / beam.sum(axis=1, keepdims=True)

    def __call__(self, errors):
        """The spectrum, and its derivatives."""
        field, wide, antenna, gain, offset = np.split(errors, self.ends)
        sky = self.sky * np.exp(
            X[:, :5] @ field.reshape(5, -1) + (X @ wide)[:, None] + (X[:, :3] @ gain)[:, None]
        )
        parts = self.seen(antenna) * sky
        emission, cmb = parts.sum(axis=1), 2.725 * np.exp(X[:, :3] @ gain)
        moved = [
            ((self.seen(antenna + 1e-6 * step) * sky).sum(axis=1) - emission) / 1e-6 for step in np.eye(4)
        ]
        slopes = [
            (X[:, :5, None] * parts[:, None]).reshape(FREQ.size, -1),
            X * emission[:, None],
            np.transpose(moved),
        ]
        slopes += [X[:, :3] * (emission + cmb)[:, None], X[:, :3]]
        return emission + cmb + X[:, :3] @ offset, np.hstack(slopes)

    def root(self, prior, strengths):
        """A square root of the errors' prior covariance, as the fields' blocks and the others' deviations."""
        of_fields, of_templates = prior.variances(strengths)
        blocks = [
            np.linalg.cholesky(sum(map(np.multiply, own, self.correlations))) for own in of_fields[:3].T
        ]
        antenna = ANTENNA * np.sqrt(of_templates[6])
        return np.array(blocks), np.concatenate(
            [np.sqrt(of_templates[:6]), antenna, BUDGET.gain, BUDGET.offset]
        )


def log_marginal(truth, root, data, noise, start, rng):
    """An unbiased estimate of the likelihood's integral over the errors, from one draw."""
    blocks, deviations = root

    def errors(unit):
        return np.append(blocks @ unit[: truth.ends[0]].reshape(5, -1, 1), deviations * unit[truth.ends[0] :])

    def white(slopes):
        of_fields = slopes[:, : truth.ends[0]].reshape(FREQ.size, 5, -1).swapaxes(0, 1) @ blocks
        return np.hstack([*of_fields, slopes[:, truth.ends[0] :] * deviations]) / noise

    model, slopes = truth(start)
    pinned = np.linalg.qr(white(slopes).T)[0]
    rest = rng.standard_normal(len(pinned))
    rest -= pinned @ (rest @ pinned)
    stiff = np.linalg.qr(np.vstack([white(slopes) @ pinned, np.eye(FREQ.size)]))
    along = np.linalg.solve(
        stiff.R, (data - model + slopes @ (start - errors(rest))) / noise @ stiff.Q[: FREQ.size]
    )
    step = rng.standard_normal(FREQ.size)
    for count in range(20):
        model, slopes = truth(errors(rest + pinned @ along))
        misfit = np.append((model - data) / noise, along)
        jacobian = np.vstack([white(slopes) @ pinned, np.eye(FREQ.size)])
        if not np.isfinite(misfit @ misfit):
            break
        if count < 3:
            frame = np.linalg.qr(jacobian).Q
        elif np.abs(misfit @ frame - step).max() < 1e-3:
            volume = np.linalg.slogdet(frame.T @ jacobian)[1] + FREQ.size * np.log(2 * np.pi * noise**2) / 2
            return (step @ step - misfit @ misfit) / 2 - volume
        along -= np.linalg.solve(frame.T @ jacobian, misfit @ frame - step * (count > 1))
    return -np.inf


def proposal(draws, weights=None):
    return stats.multivariate_t(np.average(draws, 0, weights), np.cov(draws.T, aweights=weights), df=12)


def sampled(ds, truth, posterior, count, rng):
    """ln Z, its error, and the signal's means and deviations. The package's fit only shapes the proposal."""
    part, names = (
        model_for(ds, {"priors": PRIORS}).parts[0],
        [n for n in PRIORS if n != "noise" and n in posterior],
    )
    groups = len(part.prior.groups) - 2
    shares = part.points.with_room if names else special.softmax(part.collapsed.constant[:, 0])
    of_points = proposal(np.delete(part.points.points, [groups, groups + 1], axis=1), shares)
    points = of_points.rvs(count, rng)
    log_weight = stats.multivariate_normal(cov=part.prior.strength_covariance[:groups, :groups]).logpdf(
        points[:, :-1]
    )
    log_weight += stats.uniform(2 * np.log(0.002), 2 * np.log(100)).logpdf(points[:, -1]) - of_points.logpdf(
        points
    )
    signals, troughs = np.empty((count, 0)), np.zeros((count, FREQ.size))
    if names:
        of_signal, (low, high) = (
            proposal(posterior[names].to_array().T.to_numpy()),
            np.transpose([PRIORS[n] for n in names]),
        )
        signals = np.where(
            rng.random((count, 1)) < 0.1, rng.uniform(low, high, (count, 3)), of_signal.rvs(count, rng)
        )
        log_prior = stats.uniform(low, high - low).logpdf(signals).sum(axis=1)
        log_weight += log_prior - np.logaddexp(
            np.log(0.1) + log_prior, np.log(0.9) + of_signal.logpdf(signals)
        )
        troughs = -signals[:, :1] * np.exp(-0.5 * ((FREQ - signals[:, 1:2]) / signals[:, 2:]) ** 2)
    start = np.zeros(truth.ends[-1] + 3)
    start[truth.ends[0] : truth.ends[1]] = part.fit.errors.wide
    log_weight = np.nan_to_num(log_weight, nan=-np.inf, neginf=-np.inf)
    for k in np.flatnonzero(np.isfinite(log_weight)):
        root, data = (
            truth.root(part.prior, np.append(points[k, :-1], [0, 0])),
            ds.antenna_temperature.to_numpy(),
        )
        log_weight[k] += log_marginal(truth, root, data - troughs[k], np.exp(points[k, -1] / 2), start, rng)
    weights = special.softmax(log_weight)
    mean, log_evidence = weights @ signals, special.logsumexp(log_weight) - np.log(count)
    return log_evidence, np.sqrt(weights @ weights), mean, np.sqrt(weights @ (signals - mean) ** 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=3000)
    np.seterr(all="ignore")
    count, rng, ds = parser.parse_args().draws, np.random.default_rng(0), observation()
    ds = ds.reach.simulate(xr21cm.Gaussian(0.2, 85, 9), NOISE, seed=0, world=True).reach.kernel().compute()
    for signal, priors in (("gaussian", PRIORS), (None, {"noise": PRIORS["noise"]})):
        posterior = ds.reach.fit(signal=signal, priors=priors)
        log_evidence, error, means, deviations = sampled(ds, Truth(ds), posterior, count, rng)
        print(
            f"signal={signal}: ln Z {posterior.log_evidence:.2f} +- {posterior.log_evidence_error:.2f}",
            end="",
        )
        print(f", and sampled {log_evidence:.2f} +- {error:.2f}")
        for name, mean, deviation in zip(PRIORS, means, deviations, strict=False):
            own = posterior[name]
            print(f"  {name}: {own.mean():.4g} +- {own.std():.3g}, and sampled {mean:.4g} +- {deviation:.3g}")
