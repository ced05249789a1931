"""One step of learning, and an epoch of them."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from detection.layers.convolution import NORM_MOMENTUM
from detection.models.head import Prediction
from detection.models.network import Network
from detection.training.assigner import Targets
from detection.training.distillation import distillation_loss
from detection.training.graphs import record
from detection.training.hardware import Hardware
from detection.training.losses import Loss, detection_loss
from detection.training.optimiser import Updater
from stereo.support.errors import RigsightError


class DivergedError(RigsightError):
    """The loss or its gradients stopped being numbers."""


class Learner:
    """Turns batches into gradients, on any hardware."""

    def __init__(
        self,
        network: Network,
        hardware: Hardware,
        *,
        weights: Tensor | None = None,
        teacher: Network | None = None,
        freeze_norm: bool = False,
    ) -> None:
        self.network, self.hardware, self.teacher = network, hardware, teacher
        self.weights = None if weights is None else weights.to(hardware.device)
        for module in filter(None, (network, teacher)):
            module.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        network.train()
        self._norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]
        for layer in self._norms:
            layer.train(not freeze_norm)
        self._forward: Callable[[Tensor], Prediction] = (
            DistributedDataParallel(network) if hardware.world > 1 else network
        )
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.dtype == torch.float16)

    def _images(self, pixels: Tensor) -> Tensor:
        return pixels.to(self.hardware.device).permute(0, 3, 1, 2).to(self.hardware.dtype).div_(255)

    def _settle_norms(self, step: int, pixels: Tensor) -> None:
        """Slow their averages step by step, as a short run would end before a slow one forgot its start."""
        momentum = max(NORM_MOMENTUM, 4 / (step + 4))
        for layer in self._norms:
            layer.momentum = momentum
        if momentum == NORM_MOMENTUM and self.hardware.device.type == "cuda" and self._forward is self.network:
            self._forward = record(self.network, self._images(pixels), self.hardware)

    def backpropagate(self, pixels: Tensor, targets: Targets) -> Tensor:
        """Leave the joint batch's gradients on the network. Returns the fields of `Loss`, summed over processes."""
        hardware, config = self.hardware, self.network.config
        images = self._images(pixels)
        targets = Targets(*(values.to(hardware.device) for values in targets if values is not None))
        with hardware.autocast():
            prediction = self._forward(images)
            with torch.no_grad():
                taught = self.teacher(images[:, : self.teacher.channels]) if self.teacher else None
        loss = detection_loss(prediction, targets, config, self.weights)
        *sums, joint_images = hardware.total(torch.stack([*loss, loss.mass.new_tensor(len(images))]))
        total = loss.total if taught is None else loss.total + distillation_loss(prediction, taught)
        total = total / Loss(*sums).mass.clamp(min=1)
        if prediction.stage_similarity is not None:
            total = total + config.divergence * prediction.stage_similarity * len(images) / joint_images
        # DDP averages the processes' gradients, but these are shares of the joint batch's and must add up.
        self.scaler.scale(total * hardware.world).backward()
        return torch.stack(sums)

    def run_epoch(self, batches: Iterable[tuple[Tensor, Targets]], updater: Updater) -> dict[str, float]:
        """Learn from each batch. Returns the mean losses, and the mean IoU of the assigned boxes."""
        sums = torch.zeros(len(Loss._fields))
        for pixels, targets in batches:
            self._settle_norms(updater.step, pixels)
            batch_sums = self.backpropagate(pixels, targets).cpu()
            # With float16, the scaler expects an overflow now and then, and skips that step.
            if not batch_sums.isfinite().all() or not (updater.apply(self.scaler) or self.scaler.is_enabled()):
                raise DivergedError(f"The loss or its gradient stopped being a number at step {updater.step + 1}.")
            sums += batch_sums
        means = Loss(*(sums / Loss(*sums).mass.clamp(min=1e-9)))
        names = ["box", "cls", "dfl", "iou", *["outline"] * bool(self.network.head.outliner)]
        return {name: float(getattr(means, name)) for name in names}
