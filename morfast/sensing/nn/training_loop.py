"""The training loop of every network.

Each step is always split into the same tasks, and each task runs on one thread. So a seed gives the same model whether
the tasks run concurrently or in sequence.
"""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from morfast.sensing.nn.mlp import Weights

logger = logging.getLogger(__name__)

THREAD_COUNT = 2


def select_device() -> torch.device:
    """Return the GPU if torch can compute on it, and otherwise the CPU.

    A visible GPU may be full, reserved by another process, or too old or too new for the installed build of torch.
    """
    if not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        matrix = torch.eye(2, device="cuda")
        torch.linalg.eigh(matrix @ matrix).eigenvalues.cpu()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        logger.warning("training uses the CPU, because torch cannot use the GPU: %s", error)
        return torch.device("cpu")
    return torch.device("cuda")


DEVICE = select_device()
# Matrix products in bfloat16 are four times as fast where the processor supports it, and far slower elsewhere. The
# gain justifies the private function.
USE_BFLOAT16 = DEVICE.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

type LossFunction = Callable[[Weights], torch.Tensor]


def to_tensor(values: np.ndarray) -> torch.Tensor:
    """Convert an array to a contiguous single-precision tensor on the training device."""
    return torch.as_tensor(np.ascontiguousarray(values), dtype=torch.float32, device=DEVICE)


def to_compute_dtype(values: torch.Tensor) -> torch.Tensor:
    """Convert a tensor to the precision in which matrix products are fastest."""
    return values.bfloat16() if USE_BFLOAT16 else values


def train_weights(
    initial_weights: Mapping[str, np.ndarray],
    losses: Sequence[LossFunction],
    create_optimiser: Callable[[list[torch.Tensor]], torch.optim.Optimizer],
    steps: int,
    on_step: Callable[[], object],
) -> dict[str, np.ndarray]:
    """Minimise a sum of losses. The learning rate warms up, and then falls linearly to zero.

    Args:
        initial_weights: The starting point, which is not modified.
        losses: The terms of the sum, which are evaluated concurrently. Each call draws a new batch.
        create_optimiser: A function that returns an optimiser for some of the weight tensors.
        steps: The number of steps.
        on_step: A function that is called after each step.

    Returns:
        The trained weights.
    """
    weights = {name: to_tensor(values).clone().requires_grad_() for name, values in initial_weights.items()}
    # Assigning the tensors alternately, in order of size, balances the optimisers' work.
    tensors = sorted(weights.values(), key=torch.numel)
    optimisers = [create_optimiser(tensors[index::THREAD_COUNT]) for index in range(THREAD_COUNT)]
    warm_up_steps = 5 + steps // 50

    def compute_gradients(loss: LossFunction) -> tuple[torch.Tensor, ...]:
        with torch.enable_grad():
            return torch.autograd.grad(loss(weights), tensors, materialize_grads=True)

    with _open_thread_pool() as pool:
        for step in range(steps):
            gradients_by_loss = pool.map(compute_gradients, losses)
            for tensor, first_gradient, *other_gradients in zip(tensors, *gradients_by_loss, strict=True):
                tensor.grad = sum(other_gradients, start=first_gradient)
            torch.nn.utils.clip_grad_norm_(tensors, max_norm=len(losses), foreach=True)
            rate_factor = min((step + 1) / warm_up_steps, 1 - step / steps)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * rate_factor
            list(pool.map(lambda optimiser: optimiser.step(), optimisers))
            on_step()
    return {name: values.detach().cpu().numpy() for name, values in weights.items()}


@contextmanager
def _open_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield a pool in whose threads torch and BLAS are single-threaded. `OMP_NUM_THREADS=1` gives it one thread."""
    original_thread_count = torch.get_num_threads()
    worker_count = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else THREAD_COUNT
    try:
        with threadpool_limits(1), ThreadPoolExecutor(worker_count, initializer=_configure_worker) as pool:
            torch.set_num_threads(1)
            yield pool
    finally:
        torch.set_num_threads(original_thread_count)


def _configure_worker() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
