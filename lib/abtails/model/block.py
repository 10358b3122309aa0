"""The fitted distribution of true effects on a group of metrics, as draws of its parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from abtails.arrays import Floats, Ints
from abtails.lanes import LOG_ROOT_2PI, kernel
from abtails.model.comparisons import Comparisons
from abtails.model.covariates import Covariates
from abtails.model.likelihood import SIZES, Law, Scores, bundled, components, unbundled
from abtails.model.mixture import Mixture
from abtails.model.prior import Point, law

# Components of about one size, under different draws, are merged into one normal.
_LOG_SIZE_EDGES = np.array([-3.6, -2.7, -1.9, -1.2, -0.55, 0.1, 0.8, 1.7, 3.0])


@dataclass(frozen=True)
class Convergence:
    """How the sampler did.

    Attributes:
        rhat: The largest split R-hat, over the metrics, of what the model makes of the best results.
        retries: How often it was run again, for longer.
        converged: Whether the R-hat passed in the end. If not, every output that rests on the model says so.
    """

    rhat: float
    retries: int
    converged: bool


@dataclass(frozen=True)
class Block:
    """The last five fields have a row for each draw, in the symbols of docs/methods.md and in `units`.

    Attributes:
        metrics: Those that are modelled together. The block speaks for the first `own` of them.
        units: Each metric's typical size.
        averaged: How many of the draws a posterior is averaged over; a large history needs few.
        weights: The share of ideas of each size.
        root, noise_root: Matrices whose products with their own transposes are S and N.
        shifts: The skew g, then the centre's coefficients.
        slopes: The log scale's coefficients.
    """

    metrics: list[str]
    own: int
    units: Floats
    covariates: Covariates
    convergence: Convergence
    averaged: int
    weights: Floats
    root: Floats
    noise_root: Floats
    shifts: Floats
    slopes: Floats

    def __post_init__(self) -> None:
        draws, k = len(self.weights), len(self.metrics)
        slopes, centres = len(self.covariates.scale_sds), len(self.covariates.centre_sds)
        arrays = self.units, self.weights, self.root, self.noise_root, self.shifts, self.slopes
        shapes = (k,), (draws, SIZES.size), (draws, k, k), (draws, k, k), (draws, 1 + centres, k), (draws, slopes)
        if tuple(each.shape for each in arrays) != shapes or not all(np.isfinite(each).all() for each in arrays):
            raise ValueError("the model's arrays are not finite numbers of matching shapes")

    @property
    def noise(self) -> Floats:
        """Draws of the covariance of the noise in z-scores."""
        return np.asarray(self.noise_root @ self.noise_root.mT)

    @property
    def scale_coefficients(self) -> dict[str, Floats]:
        """Draws of each covariate's coefficient in the log scale, by name."""
        return self.covariates.on_scale(self.slopes)

    @property
    def centre_coefficients(self) -> dict[str, Floats]:
        """The same in the centre of the first metric, in its own units."""
        return self.covariates.on_centre(self.shifts[:, 1:, 0] * self.units[0])

    def speaking_for(self, metrics: list[str], own: int) -> "Block":
        """With its metrics in another order."""
        at, covariates = self._at(metrics), self.covariates
        if error := covariates.error:
            covariates = replace(covariates, error=replace(error, typical=[error.typical[j] for j in at]))
        root, noise_root, shifts = self.root.take(at, 1), self.noise_root.take(at, 1), self.shifts.take(at, 2)
        arrays = self.weights, root, noise_root, shifts, self.slopes
        return Block(metrics, own, self.units[at], covariates, self.convergence, self.averaged, *arrays)

    def laws(self, comparisons: Comparisons, draws: int | None = None) -> Iterator[Law]:
        for_scale, for_centre = map(bundled, self.covariates.design(comparisons.on(self.metrics)))
        real = bundled(np.ones(len(comparisons)))
        for each in zip(self.weights[:draws], self.root, self.noise_root, self.shifts, self.slopes, strict=False):
            yield law(Point(*each), for_scale, for_centre, real)

    def components(
        self, comparisons: Comparisons, metrics: Sequence[str], draws: int | None = None
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each draw: each size's posterior probability, and the means and variances by size and metric."""
        scores, wanted, count = scores_of(comparisons.on(self.metrics), self.units), self._at(metrics), len(comparisons)
        unit = self.units[wanted, None]
        for each in self.laws(comparisons, draws):
            share, mean, variance = (unbundled(x, count) for x in components(scores, each, wanted)[1:])
            yield share, mean * unit, np.maximum(variance, 1e-12) * unit**2

    def mixtures(self, comparisons: Comparisons, metrics: Sequence[str], draws: int) -> list[Mixture]:
        """The posterior of each of `metrics`, averaged over the first `draws`."""
        sums = np.zeros((len(metrics), 3, _LOG_SIZE_EDGES.size + 1, len(comparisons)))
        scales = np.linalg.norm(self.root[:draws, self._at(metrics)], axis=2)
        bins = np.searchsorted(_LOG_SIZE_EDGES, np.log(scales[:, None, :] * SIZES[1:, None]))
        for into, found in zip(bins, self.components(comparisons, metrics, draws), strict=True):
            _pour(np.ascontiguousarray(found[0]), found[1], found[2], into, sums)
        mixtures = []
        for weight, first, second in sums:
            mean, square = (each / np.maximum(weight, 1e-300) for each in (first, second))
            spread = np.sqrt(np.maximum(square - mean**2, 1e-14 * square + 1e-200))
            mixtures.append(Mixture(weight / len(bins), mean, spread))
        return mixtures

    def log_density(self, comparisons: Comparisons) -> Floats:
        comparisons = comparisons.on(self.metrics)
        scores, nothing = scores_of(comparisons, self.units), np.zeros(0, dtype=np.intp)
        each = [components(scores, at, nothing)[0] for at in self.laws(comparisons, self.averaged)]
        average = unbundled(np.logaddexp.reduce(each) - np.log(len(each)), len(comparisons))
        return np.asarray(average - np.nansum(np.log(comparisons.se) + LOG_ROOT_2PI, axis=1))

    def draw(self, comparisons: Comparisons, rng: np.random.Generator, draws: int | None = None) -> Floats:
        """True effects from their joint posterior, by draw of the parameters, comparison and metric."""
        comparisons, count, k = comparisons.on(self.metrics), len(comparisons), len(self.metrics)
        scores, out = scores_of(comparisons, self.units), []
        z, a = (unbundled(each, count).T for each in scores)
        seen = a > 0
        for at, root in zip(self.laws(comparisons, draws), self.root, strict=False):
            share = unbundled(components(scores, at, np.zeros(0, dtype=np.intp))[1], count)
            w = SIZES[(share.cumsum(axis=0)[:-1] < rng.random(count)).sum(axis=0), None]
            s = unbundled(at.scale, count)[:, None] * (w > 0)
            centre = unbundled(at.centre, count).T + (w - 1) * at.skew
            true = s * (centre + w * (rng.standard_normal((count, k)) @ root.T))
            if seen.any():
                # A draw from the prior, moved by the regression on how far its own results miss the real ones.
                miss = seen * (z - a * true - rng.standard_normal((count, k)) @ np.linalg.cholesky(at.noise).T)
                reach = a * s * w
                total = at.covariance * reach[:, None] * reach[..., None] + at.noise * seen[:, None] * seen[..., None]
                pull = np.linalg.solve(total + np.eye(k) * ~seen[:, None], miss[..., None])[..., 0]
                true += s * w * ((reach * pull) @ at.covariance)
            out.append(true * self.units)
        return np.array(out)

    def _at(self, metrics: Sequence[str]) -> Ints:
        return np.array([self.metrics.index(metric) for metric in metrics], dtype=np.intp)


def scores_of(comparisons: Comparisons, units: Floats) -> Scores:
    # Single precision drops the last digits, in which a change of units would show and send the sampler another way.
    z, precision = (np.nan_to_num(each.T).astype(np.float32) for each in (comparisons.z, units / comparisons.se))
    return Scores(bundled(z), bundled(precision))


@kernel
def _pour(share: Floats, mean: Floats, variance: Floats, bins: Ints, sums: Floats) -> None:
    for g in range(1, len(share)):
        for metric in range(len(sums)):
            weight, first, second = (
                sums[metric, 0, bins[g - 1, metric]],
                sums[metric, 1, bins[g - 1, metric]],
                sums[metric, 2, bins[g - 1, metric]],
            )
            p, m, v = share[g], mean[g, metric], variance[g, metric]
            for i in range(p.size):
                weight[i] += p[i]
                first[i] += p[i] * m[i]
                second[i] += p[i] * (m[i] * m[i] + v[i])
