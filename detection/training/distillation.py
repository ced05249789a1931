"""Learning from a trained teacher's outputs as well as from the labels."""

from torch import Tensor
from torch.nn import functional as F

from detection.models.head import BINS, Prediction

CLASS_GAIN, SIDE_GAIN = 1.0, 1.5
TEMPERATURE = 2.0


def distillation_loss(student: Prediction, teacher: Prediction) -> Tensor:
    """The student's divergence from the teacher, summed over the cells of the levels that both have."""
    cells = min(len(student.centres), len(teacher.centres))  # Only a stride-4 level can differ, and it comes first.
    known = teacher.class_logits.shape[-1]  # Classes that fine-tuning adds come last.
    logits, taught_logits = (output.class_logits[:, -cells:, :known].float() for output in (student, teacher))
    taught = taught_logits.sigmoid()
    classes = F.binary_cross_entropy_with_logits(logits, taught, reduction="sum")
    entropy = F.binary_cross_entropy_with_logits(taught_logits, taught, reduction="sum")

    # The teacher's boxes mean something only where it sees an object.
    confidence = taught.amax(-1)
    seen = confidence > 0.05
    sides, taught_sides = (
        (output.side_logits[:, -cells:][seen].float() / TEMPERATURE).unflatten(-1, (4, BINS)).log_softmax(-1)
        for output in (student, teacher)
    )
    divergence = F.kl_div(sides, taught_sides, reduction="none", log_target=True).sum(-1).mean(-1)
    return CLASS_GAIN * (classes - entropy) + SIDE_GAIN * TEMPERATURE**2 * (confidence[seen] * divergence).sum()
