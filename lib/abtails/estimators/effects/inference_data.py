"""The model's draws in ArviZ's form."""

from typing import Any

import numpy as np

from abtails.arrays import Floats
from abtails.estimators.display import as_inference_data
from abtails.estimators.effects.block import Block
from abtails.estimators.effects.comparisons import Comparisons
from abtails.estimators.effects.state import SIZES


def inference_data(block: Block, comparisons: Comparisons | None = None) -> Any:
    """A block's parameters by chain and draw, and the true effects of any `comparisons`, with reruns already pooled.

    The levers are left out. They can swap places between chains, so their own summaries would mean nothing.
    """
    noise, draws = block.noise, len(block.points) // block.chains * block.chains
    errors = np.sqrt(noise.diagonal(axis1=1, axis2=2))
    coords: dict[str, Any] = {"size": SIZES, "metric": block.metrics, "other_metric": block.metrics}
    found: dict[str, tuple[Floats, list[str]]] = {
        "size_share": (block.weights, ["size"]),
        "error_factor": (errors, ["metric"]),
        "noise_corr": (noise / errors[:, :, None] / errors[:, None], ["metric", "other_metric"]),
    }
    for name, coefficients in {"log_scale": block.scale_coefficients, "centre": block.centre_coefficients}.items():
        if coefficients:
            coords[f"{name}_term"] = list(coefficients)
            found[name] = np.column_stack(list(coefficients.values())), [f"{name}_term"]
    if comparisons:
        names = comparisons.about["experiment"] + (" · " + comparisons.about["variant"]).replace(" · ", "")
        coords["variant"], effects = names.tolist(), block.draw(comparisons, None, draws)
        found["effect"] = effects, ["variant", "metric"]
        found["goal_effect"] = effects @ block.weights_of(block.speaks_for[0]), ["variant"]

    def by_chain(values: Floats) -> Floats:
        return values[:draws].reshape(-1, block.chains, *values.shape[1:]).swapaxes(0, 1)

    posterior = {name: by_chain(values) for name, (values, _) in found.items()}
    return as_inference_data(posterior, coords=coords, dims={name: dims for name, (_, dims) in found.items()})
