"""SOAP against Adam, and on problems with known solutions."""

import pytest
import torch

from morfast.sensing.nn import training_loop
from morfast.sensing.nn.soap import FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY, Soap

ADAM_BETAS = (FIRST_MOMENT_DECAY, SECOND_MOMENT_DECAY)


@pytest.fixture(autouse=True)
def single_precision(monkeypatch):
    """The same precision on every processor."""
    monkeypatch.setattr(training_loop, "USE_BFLOAT16", False)


def _draw_normals(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def _apply_gradients(create_optimiser, gradients):
    weight = torch.zeros_like(gradients[0], requires_grad=True)
    optimiser = create_optimiser([weight])
    for gradient in gradients:
        weight.grad = gradient.clone()
        optimiser.step()
    return weight.detach()


def _create_soap(weights):
    return Soap(weights, lr=0.1, weight_decay=0)


def _create_adam(weights):
    return torch.optim.Adam(weights, lr=0.1, betas=ADAM_BETAS, eps=1e-12)


def test_a_vector_is_updated_as_by_adam():
    gradients = _draw_normals(20, 5)
    torch.testing.assert_close(_apply_gradients(_create_soap, gradients), _apply_gradients(_create_adam, gradients))


def test_each_matrix_of_a_stack_has_a_separate_preconditioner():
    gradients = _draw_normals(12, 2, 4, 4)
    # A zero first gradient leaves no rounding error for Adam to normalise in the first step.
    gradients[0] = 0
    stacked = _apply_gradients(_create_soap, gradients)
    for index in range(2):
        expected = _apply_gradients(_create_soap, gradients[:, index])
        torch.testing.assert_close(stacked[index], expected, atol=1e-3, rtol=0)


def test_weight_decay_applies_to_matrices_only():
    matrix = torch.ones(3, 3, requires_grad=True)
    vector = torch.ones(3, requires_grad=True)
    matrix.grad = torch.zeros(3, 3)
    vector.grad = torch.zeros(3)
    Soap([matrix, vector], lr=0.1, weight_decay=0.5).step()
    torch.testing.assert_close(matrix.detach(), torch.full((3, 3), 0.95))
    torch.testing.assert_close(vector.detach(), torch.ones(3))


def test_soap_converges_faster_than_adam_on_a_rotated_ill_conditioned_quadratic():
    random_matrix, solution = _draw_normals(2, 12, 12)
    design = torch.logspace(0, -2, 12)[:, None] * torch.linalg.qr(random_matrix).Q
    step_count = 200

    def compute_final_error(create_optimiser):
        weight = torch.zeros_like(solution, requires_grad=True)
        optimiser = create_optimiser([weight])
        for step in range(step_count):
            optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / step_count)
            optimiser.zero_grad()
            (design @ (weight - solution)).square().sum().backward()
            optimiser.step()
        return ((weight.detach() - solution).norm() / solution.norm()).item()

    assert compute_final_error(_create_soap) < 0.3 * compute_final_error(_create_adam)


def test_training_uses_the_cpu_if_a_visible_gpu_fails(monkeypatch, caplog):
    def raise_kernel_error(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "eye", raise_kernel_error)
    assert training_loop.select_device() == torch.device("cpu")
    assert "no kernel image" in caplog.text
