"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of each weight matrix's gradient covariances."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from morfast.sensing.nn.training_loop import to_compute_dtype

FIRST_MOMENT_DECAY = 0.88
SECOND_MOMENT_DECAY = 0.99
COVARIANCE_DECAY = 0.97
COVARIANCE_INTERVAL_STEPS = 3
MIN_REFRESH_INTERVAL_STEPS = 5
MAX_REFRESH_INTERVAL_STEPS = 80


@dataclass
class _SoapState:
    """The optimiser's state for one weight tensor, whose gradient is G."""

    first_moment: torch.Tensor  # in the eigenbasis
    second_moment: torch.Tensor  # in the eigenbasis
    covariances: list[torch.Tensor] = field(default_factory=list)  # the moving averages of GGᵀ and GᵀG
    eigenbases: list[torch.Tensor] = field(default_factory=list)  # their eigenvectors, Q_L and Q_R

    def compute_adam_direction(self, gradient: torch.Tensor) -> torch.Tensor:
        """Update the moments m and v, and return m / √v."""
        self.first_moment.lerp_(gradient, 1 - FIRST_MOMENT_DECAY)
        self.second_moment.mul_(SECOND_MOMENT_DECAY).addcmul_(gradient, gradient, value=1 - SECOND_MOMENT_DECAY)
        return (self.second_moment + 1e-18).rsqrt_().mul_(self.first_moment)

    def update_covariances(self, G: torch.Tensor) -> None:
        """Add a gradient to the moving averages."""
        products = [(G @ G.mT).float(), (G.mT @ G).float()]
        if not self.covariances:
            self.covariances = products
        for covariance, product in zip(self.covariances, products, strict=True):
            covariance.lerp_(product, 1 - COVARIANCE_DECAY)

    def refresh_eigenbases(self) -> None:
        """Recompute the eigenvectors, and rotate Adam's moments into them."""
        eigenbases = [_compute_eigenvectors(covariance) for covariance in self.covariances]
        if self.eigenbases:
            left, right = (new.mT @ old.float() for new, old in zip(eigenbases, self.eigenbases, strict=True))
            self.first_moment = left @ self.first_moment @ right.mT
            self.second_moment = left.square() @ self.second_moment @ right.square().mT
        self.eigenbases = [to_compute_dtype(eigenbasis) for eigenbasis in eigenbases]


class Soap(torch.optim.Optimizer):
    """The SOAP optimiser.

    A tensor of shape (expert, output, input) is a stack of matrices, each with a separate preconditioner. Vectors get
    ordinary Adam, without weight decay.

    Args:
        weights: The tensors to optimise, as one parameter group.
        lr: The learning rate.
        weight_decay: The decoupled weight decay, as in AdamW.
    """

    def __init__(self, weights: Iterable[torch.Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})
        self._step_count = 0
        self._next_refresh_step = 1

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every weight that has a gradient. `closure` belongs to torch's interface, and is not used."""
        self._step_count += 1
        t = self._step_count
        is_refresh_step = t == self._next_refresh_step
        if is_refresh_step:
            # The eigenvectors cost as much as several steps, and change ever more slowly.
            self._next_refresh_step += min(MIN_REFRESH_INTERVAL_STEPS + t // 8, MAX_REFRESH_INTERVAL_STEPS)
        [group] = self.param_groups
        # The step size includes Adam's bias correction, √(1 − β₂ᵗ) / (1 − β₁ᵗ).
        step_size = group["lr"] * (1 - SECOND_MOMENT_DECAY**t) ** 0.5 / (1 - FIRST_MOMENT_DECAY**t)

        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self._get_state(weight)
            if weight.ndim == 1:
                weight.sub_(state.compute_adam_direction(weight.grad), alpha=step_size)
                continue
            G = to_compute_dtype(weight.grad)
            if is_refresh_step or t % COVARIANCE_INTERVAL_STEPS == 0:
                state.update_covariances(G)
            if is_refresh_step:
                state.refresh_eigenbases()
            # W ← (1 − ηλ) W − η Q_L Adam(Q_Lᵀ G Q_R) Q_Rᵀ
            Q_L, Q_R = state.eigenbases
            direction = to_compute_dtype(state.compute_adam_direction((Q_L.mT @ G @ Q_R).float()))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(Q_L @ direction @ Q_R.mT, alpha=step_size)

    def _get_state(self, weight: torch.Tensor) -> _SoapState:
        if weight not in self.state:
            self.state[weight] = _SoapState(torch.zeros_like(weight), torch.zeros_like(weight))
        return self.state[weight]


def _compute_eigenvectors(covariance: torch.Tensor) -> torch.Tensor:
    trace = torch.einsum("...ii", covariance)[..., None, None]
    # Distinct eigenvalues keep the solver converging while a gradient is still zero.
    jitter = torch.linspace(1e-8, 2e-8, covariance.shape[-1], device=covariance.device).diag()
    return torch.linalg.eigh(covariance / (trace + 1e-30) + jitter).eigenvectors
