"""Whether a run learns outlines, and of which classes."""

import logging
from collections.abc import Sequence

from detection.data.dataset import Sample
from detection.training.start import Start
from stereo.support.errors import InputError

logger = logging.getLogger(__name__)


def fit_outlines(
    start: Start, asked: bool, samples: Sequence[Sample], class_names: Sequence[str]
) -> tuple[Start, tuple[str, ...]]:
    """Give the network a mask head if one is asked for. One that it has goes on learning, if there is anything to.

    Returns:
        The start, and the classes that it will outline.
    """
    network = start.network
    ids = {i for sample in samples for i, draw in zip(sample.class_ids.tolist(), sample.outlines, strict=False) if draw}
    if asked and not ids:
        raise InputError(
            "The training labels hold only boxes, so there are no outlines to learn. "
            "Draw polygons or masks and export them again, or leave out --outlines (outlines= in Python)."
        )
    if network.head.outliner and not ids:
        logger.warning("The labels hold only boxes, so the new model will give no outlines. Add data that has some.")
        network.head.outliner = None
    if asked and not network.head.outliner:
        network.add_outliner()
        if start.trained_part is network:  # The new head needs full steps.
            start = start._replace(trained_part=network.backbone)
    return start, tuple(class_names[i] for i in sorted(ids)) if network.head.outliner else ()
