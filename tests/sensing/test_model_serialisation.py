"""Saving and loading of model files."""

import pytest
import xarray as xr

import morfast


def test_a_loaded_model_gives_the_same_samples(model, readings, beam, tmp_path):
    model.save(tmp_path / "beam.model")
    loaded = morfast.load(tmp_path / "beam.model")
    expected = model.predict(readings, beam.readings).sample(5)
    xr.testing.assert_allclose(expected, loaded.predict(readings, beam.readings).sample(5), rtol=1e-5)


@pytest.mark.parametrize("fault", ["flipped bit", "truncated", "pickle"])
def test_an_invalid_file_is_rejected_by_name(models, tmp_path, fault):
    content = bytearray(models["auto"].to_bytes())
    content[len(content) // 2] ^= 1
    invalid_contents = {"flipped bit": content, "truncated": content[:100], "pickle": b"\x80\x04cos\nsystem\n."}
    path = tmp_path / "invalid.model"
    path.write_bytes(invalid_contents[fault])
    with pytest.raises(morfast.InputError, match=r"invalid\.model"):
        morfast.load(path)


def test_a_failed_save_names_the_path_and_leaves_no_temporary_file(models, tmp_path):
    path = tmp_path / "beam.model"
    path.mkdir()
    with pytest.raises(morfast.InputError, match=r"beam\.model: cannot save the model"):
        models["gaussian"].save(path)
    assert list(tmp_path.iterdir()) == [path]
