"""The distribution of one metric's true effects."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from abtails.arrays import Floats


@dataclass(frozen=True)
class Prior:
    """`t = location + scale·T`, with `T` Student-t on `alpha` degrees of freedom, or normal if it is infinite.

    Two departures from that model are optional. With `loss_scale` and `loss_alpha`, the half of the effects
    below `location` has its own scale and tail. With `se_power`, the scales are multiplied by
    `(se / se_reference) ** se_power`, with `se` held inside `se_range`.
    """

    location: float
    scale: float
    alpha: float
    loss_scale: float | None = None
    loss_alpha: float | None = None
    se_power: float | None = None
    se_reference: float = 1.0
    se_range: tuple[float, float] = (0.0, np.inf)

    @property
    def sides(self) -> list[tuple[float, float, float]]:
        """Direction, scale and tail index of each part; the direction of a symmetric prior is 0."""
        if self.loss_scale is None or self.loss_alpha is None:
            return [(0.0, self.scale, self.alpha)]
        return [(1.0, self.scale, self.alpha), (-1.0, self.loss_scale, self.loss_alpha)]

    def stretch(self, se: Floats) -> Floats:
        """The factor on the scales, for each standard error."""
        if self.se_power is None:
            return np.ones(se.shape)
        return np.asarray((np.clip(se, *self.se_range) / self.se_reference) ** self.se_power)

    def at(self, se: float) -> "Prior":
        """The prior of an idea whose test has this standard error."""
        factor = float(self.stretch(np.array(se)))
        loss_scale = None if self.loss_scale is None else self.loss_scale * factor
        return replace(self, scale=self.scale * factor, loss_scale=loss_scale, se_power=None)

    def times(self, factor: float) -> "Prior":
        """The same prior, for effects and standard errors multiplied by `factor`."""
        loss_scale = None if self.loss_scale is None else self.loss_scale * factor
        scaled = replace(self, location=self.location * factor, scale=self.scale * factor, loss_scale=loss_scale)
        if self.se_power is None:
            return scaled
        low, high = self.se_range
        return replace(scaled, se_reference=self.se_reference * factor, se_range=(low * factor, high * factor))

    def tail(self, side: float, distance: Floats) -> Floats:
        """The chance of an effect further than `distance` from the location, on that side of it."""
        _, scale, alpha = self.sides[0 if side > 0 else -1]
        return np.asarray(special.stdtr(alpha, -distance / scale))

    def draw(self, se: Floats, rng: np.random.Generator) -> Floats:
        """One true effect for each standard error."""
        (_, scale, alpha), (_, loss_scale, loss_alpha) = self.sides[0], self.sides[-1]
        gain = rng.random(se.shape) < 0.5
        size = np.abs(rng.standard_normal(se.shape)) * mixing_factor(np.where(gain, alpha, loss_alpha), rng)
        return self.location + self.stretch(se) * np.where(gain, scale, -loss_scale) * size


def mixing_factor(alpha: Floats, rng: np.random.Generator) -> Floats:
    """1/√λ for each tail index: the factor that turns a normal draw into a Student-t one."""
    shape = np.where(np.isinf(alpha), 1.0, alpha / 2)
    return np.where(np.isinf(alpha), 1.0, np.sqrt(shape / np.maximum(rng.gamma(shape), 1e-200)))
