"""The MAC, the pairing of measured with computed modes, and the narrowing of a family."""

import numpy as np
import pytest

from morfast.modal.model_comparison import ModeSet, narrow_family, pair_modes
from morfast.modal.pairing import compare_shapes
from tests.fixtures.vibration import create_shapes

SHAPES = create_shapes(3, 6)


def compute_mac(first, second):
    return (first @ second) ** 2 / (first @ first) / (second @ second)


def test_the_mac_and_its_trimmed_form_match_their_definitions_on_shared_channels():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 5))
    first[0, 4] = np.nan
    comparison = compare_shapes(first, second)
    a, b = first[0, :4], second[0, :4]
    assert comparison.mac.item() == pytest.approx(compute_mac(a, b))
    trimmed = max(compute_mac(np.delete(a, index), np.delete(b, index)) for index in range(4))
    assert comparison.trimmed_mac.item() == pytest.approx(trimmed)


def test_shapes_pair_modes_that_the_model_has_in_another_order():
    measured = ModeSet(np.array([2.0, 2.1, 9.0]), SHAPES)
    pairs = pair_modes(measured, ModeSet(np.array([2.0, 2.2, 5.0]), -3 * SHAPES[[1, 0, 2]]))
    np.testing.assert_array_equal(pairs.number, [2, 1, np.nan])
    np.testing.assert_allclose(pairs.difference, [2 / 2.2 - 1, 0.05, np.nan])


def test_the_family_keeps_the_models_that_fit():
    measured = ModeSet(np.array([1.0, 4.0, 9.0]), SHAPES)
    pairs = [pair_modes(measured, ModeSet(measured.frequency / factor, SHAPES)) for factor in (1.06, 1.012, 0.995, 2)]
    assert narrow_family(pairs, variation=0.01) == ([2, 1], pytest.approx(0.015))
    assert narrow_family(pairs[3:], variation=0.01) is None
