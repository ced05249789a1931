"""Training a detector."""

from stereo.support.extras import needs_extra

with needs_extra("detect"):
    from detection.training.recipe import Recipe
    from detection.training.run import Epoch, Run
    from detection.training.trainer import train

__all__ = ["Epoch", "Recipe", "Run", "train"]
