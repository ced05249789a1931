"""The weight update: Muon for hidden convolutions, AdamW for the rest, and a moving average of the result."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import cast

import torch
from torch import Tensor, nn

from detection.layers.convolution import GateConv, OffsetConv
from detection.layers.gates import SpatialGate
from detection.models.network import Network
from detection.training.recipe import Recipe

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
ADAM_SHARE = 0.3
"""AdamW's learning rate, as a share of Muon's. The head's last layers take the full rate."""
SPATIAL_GATE_SHARE = 0.05
"""Of AdamW's rate. A gate's 49 taps on the channels' maximum all move one way, and at the full rate would saturate
its sigmoid within a few steps, for good."""
MAX_GRADIENT_NORM = 10.0
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring the singular values of (count, rows, columns) matrices near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, dtype).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    linear, cubic, quintic = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised steps.

    PyTorch's own Muon takes no convolutions, and always works in bfloat16, which most processors only emulate.
    """

    def __init__(self, groups: list[dict], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.dtype = torch.bfloat16 if dtype == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight, direction in zip(group["params"], self._directions(group["params"]), strict=True):
                by_shape[weight.shape].append((weight, direction))
            torch._foreach_mul_(group["params"], 1 - group["lr"] * WEIGHT_DECAY)
            for (outputs, inputs, *kernel), pairs in by_shape.items():
                weights, directions = zip(*pairs, strict=True)
                steps = orthogonalise(torch.stack(directions), self.dtype).float()
                rate = group["lr"] * max(1, steps.shape[1] / steps.shape[2]) ** 0.5
                torch._foreach_sub_(
                    weights, steps.reshape(-1, outputs, *kernel, inputs).movedim(-1, 2).unbind(), alpha=rate
                )

    def _directions(self, weights: list[Tensor]) -> Sequence[Tensor]:
        # No copy, for channels-last weights.
        gradients = [cast(Tensor, weight.grad).movedim(1, -1).flatten(1) for weight in weights]
        for weight, gradient in zip(weights, gradients, strict=True):
            if weight not in self.state:
                self.state[weight]["momentum"] = torch.zeros_like(gradient)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        return torch._foreach_lerp(gradients, momenta, MOMENTUM)


def rate_share(step: int, steps: int) -> float:
    """The schedule: a linear warm-up, then a linear fall to almost nothing."""
    warm_up = min(100.0, steps / 10)
    return min(1.0, (step + 1) / warm_up) * (1 - 0.99 * step / steps)


class Updater:
    """Applies gradients to `network`, and keeps `average`, the copy that is validated and saved."""

    def __init__(
        self, network: Network, recipe: Recipe, steps: int, dtype: torch.dtype, pretrained: nn.Module | None
    ) -> None:
        self.network, self.steps, self.step = network, steps, 0
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        outputs = {weight for layer in network.head.outputs() for weight in layer.parameters()}
        slow = set(pretrained.parameters()) - outputs if pretrained else set()
        # Orthogonal steps have a fixed size, too large for layers whose output is a position or a logit.
        delicate = outputs | {layer.weight for layer in network.modules() if isinstance(layer, GateConv | OffsetConv)}
        hidden, others = defaultdict(list), defaultdict(list)
        for weight in network.parameters():
            rate = recipe.learning_rate * (recipe.pretrained_share if weight in slow else 1)
            if weight.ndim == 4 and weight.shape[1] > 1 and weight not in delicate:
                hidden[rate].append(weight)
            else:
                others[rate if weight in outputs else rate * ADAM_SHARE].append(weight)

        gates = {layer.gate.weight for layer in network.modules() if isinstance(layer, SpatialGate)}

        def groups(by_rate: Mapping[float, list[nn.Parameter]]) -> list[dict]:
            """They keep the weights' order, by which a checkpoint numbers them."""
            return [
                {"params": list(part), "peak": rate * (SPATIAL_GATE_SHARE if gating else 1)}
                for rate, weights in by_rate.items()
                for gating, part in groupby(weights, gates.__contains__)
            ]

        self.optimisers = [
            Muon(groups(hidden), dtype),
            torch.optim.AdamW(groups(others), betas=(0.9, 0.99), weight_decay=0.0, fused=True),
        ]
        self._weights = list(network.parameters())
        self._means, self._currents = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.average, network)
        )

    def apply(self, scaler: torch.amp.GradScaler) -> bool:
        """Take one step. Return False, with no weight changed, if the gradients aren't finite."""
        for optimiser in self.optimisers:
            scaler.unscale_(optimiser)
        finite = bool(nn.utils.clip_grad_norm_(self._weights, MAX_GRADIENT_NORM, foreach=True).isfinite())
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate_share(self.step, self.steps)
            if finite:
                optimiser.step()
            optimiser.zero_grad()
        scaler.update()
        if not finite:
            return False
        self.step += 1
        # The average spans the last twentieth of the steps so far.
        torch._foreach_lerp_(self._means, self._currents, max(20 / (self.step + 19), 1e-4))
        return True

    def state(self) -> dict[str, Tensor]:
        """All that an exact resume needs."""
        tensors = {"step": torch.tensor(self.step)}
        for prefix, module in (("network", self.network), ("average", self.average)):
            tensors |= {f"{prefix}/{name}": tensor for name, tensor in module.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for index, values in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}/{name}": tensor for name, tensor in values.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.step = int(tensors["step"])
        self.network.load_state_dict(section(tensors, "network"))
        self.average.load_state_dict(section(tensors, "average"))
        for number, optimiser in enumerate(self.optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in section(tensors, f"optimiser{number}").items():
                index, name = key.split("/")
                weight = weights[int(index)]
                # The fused update needs its state laid out in memory as the weight is.
                state[int(index)][name] = torch.empty_like(weight).copy_(tensor) if tensor.ndim == 4 else tensor
            optimiser.load_state_dict({"state": state, "param_groups": optimiser.state_dict()["param_groups"]})


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}/"): t for name, t in tensors.items() if name.startswith(f"{prefix}/")}
