"""The realisation against closed forms, and its sensitivities against finite differences."""

import numpy as np
import pytest

from morfast.modal.bands import Octave, extract_band
from morfast.modal.preparation import transform_record
from morfast.modal.spectra import compute_spectrum
from morfast.modal.subspace import build_hankel_matrix, decompose_correlations, realise_model
from morfast.modal.uncertainty import compute_modal_couplings

EIGENVALUES = np.array([0.97 * np.exp(0.6j), 0.9 * np.exp(1.7j)])
SHAPES = np.array([[1.0, 0.5, -0.2], [0.3, -1.0, 0.8]])


@pytest.fixture
def correlations():
    """The exact correlations of two independent modes in white noise."""
    decays = (EIGENVALUES ** np.arange(16)[:, None]).real
    result = np.einsum("km,mi,mj->kij", decays, SHAPES, SHAPES)
    result[0] += 0.1 * np.eye(3)
    return result


def find_pole(realisation, eigenvalue):
    return np.abs(realisation.eigenvalues - eigenvalue).argmin()


def test_exact_correlations_give_exact_modes(correlations):
    subspace = decompose_correlations(correlations, build_hankel_matrix(correlations))
    realisation = realise_model(subspace, 4)
    assert np.count_nonzero(subspace.canonical_correlations > 1e-9) == 4
    for eigenvalue, shape in zip(EIGENVALUES, SHAPES, strict=True):
        index = find_pole(realisation, eigenvalue)
        assert realisation.eigenvalues[index] == pytest.approx(eigenvalue, abs=1e-10)
        assert realisation.shapes[index] / realisation.shapes[index, 0] == pytest.approx(shape / shape[0], abs=1e-9)


def test_sensitivities_match_finite_differences(correlations):
    hankel = build_hankel_matrix(correlations)
    change = 1e-7 * np.random.default_rng(0).standard_normal(hankel.shape)
    base = realise_model(decompose_correlations(correlations, hankel), 4)
    changed = realise_model(decompose_correlations(correlations, hankel + change), 4)
    for index, eigenvalue in enumerate(base.eigenvalues):
        changed_index = find_pole(changed, eigenvalue)
        column_change = change @ base.instruments[index]
        couplings = compute_modal_couplings(base, index, column_change)
        assert changed.eigenvalues[changed_index] - eigenvalue == pytest.approx(couplings[index], rel=1e-4)

        others = np.arange(4) != index
        mixing = couplings[others] / (eigenvalue - base.eigenvalues[others])
        predicted = base.shapes[index] + column_change[:3] + mixing @ base.shapes[others]
        actual = changed.shapes[changed_index]
        assert actual / actual[0] == pytest.approx(predicted / predicted[0], abs=1e-11, rel=0)


@pytest.mark.parametrize("frame_count", [1000, 40_000])
def test_band_correlations_match_brute_force(frame_count):
    noise = np.random.default_rng(0).standard_normal((frame_count + 3, 2))
    band = extract_band(transform_record(noise[3:] + noise[:-3, ::-1], 20.0), Octave(2.5, 5.0))
    series = np.fft.irfft(band.lines, 2 * band.lines.shape[1], norm="ortho")
    expected = [np.roll(series, -lag, axis=1) @ series.T / series.shape[1] for lag in range(band.lag_count)]
    assert band.correlate(band.lines, band.lag_count) == pytest.approx(np.array(expected), abs=5e-3)


def test_spectrum_of_white_noise_is_its_density():
    spectrum = compute_spectrum(transform_record(np.random.default_rng(0).standard_normal((100_000, 1)), 20.0))
    assert spectrum.singular_values[-48:, 0].mean() == pytest.approx(1 / 10, rel=0.03)
