import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import speechnlp as sn
from speechnlp.audio.writing import quantise
from speechnlp.predictors.registry import PREDICTORS
from speechnlp.storage.models import read_model

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "models-v1"
VERSION_2_ONLINE = VERSION_1_DIRECTORY.parent / "models-v2" / "online.npz"
VARIANTS = ["lpc:pitch=true", "lowd:trainer=lms,max_periods=9,lag=2", "online:effort=best"]
VARIANTS += ["lowd:trainer=sequential,max_dimensions=2", "dynamic:trainer=sequential"]


@pytest.mark.parametrize("spec", [*PREDICTORS, *VARIANTS])
def test_load_restores_identical_predictions(tmp_path, vowel, spec):
    model = sn.make_predictor(spec).fit(3 * vowel + 1, 8000)
    sn.save(model, tmp_path / "model")
    loaded = sn.load(tmp_path / "model")
    assert (loaded.options, loaded.rate_) == (model.options, 8000)
    assert np.array_equal(loaded.predict(vowel), model.predict(vowel))
    assert np.array_equal(loaded.iterate(vowel, 40), model.iterate(vowel, 40))


# Version 2 `online` runs with the current correction gain, so only its prediction gain is checked.
@pytest.mark.parametrize(
    "path",
    sorted(set(VERSION_1_DIRECTORY.parent.glob("*/[!e]*.npz")) - {VERSION_2_ONLINE}),
    ids=lambda p: p.parent.name + p.stem,
)
def test_load_preserves_predictions_of_released_models_after_resaving(path, tmp_path):
    sn.save(sn.load(path), tmp_path / "again.npz")
    with np.load(path.with_name("expected.npz")) as expected:
        name, predicted = path.stem, sn.load(tmp_path / "again.npz").predict(expected["samples"])
        assert np.allclose(predicted, expected[name], atol=1e-7)


@pytest.mark.parametrize(
    ("name", "expected_gain_db"),  # from release 0.3.0
    [
        ("models-v1/online", 14.746),
        ("models-v1/online-best", 14.860),
        ("models-v2/online", 16.135),
        ("models-v3/online", 14.619),
    ],
)
def test_load_preserves_gain_of_released_online_models(speech_8k, name, expected_gain_db):
    residual = speech_8k - sn.load(VERSION_1_DIRECTORY.parent / f"{name}.npz").predict(speech_8k)
    gain_db = 10 * np.log10(speech_8k.var() / np.mean(residual**2))
    assert gain_db == pytest.approx(expected_gain_db, abs=0.05)


@pytest.mark.parametrize("version_2_flag", [0, 1])
def test_load_reads_every_array_of_resaved_version_2_model(tmp_path, vowel, version_2_flag):
    """Release 0.3.0 set `design_options[2]` when it saved a version 2 model as version 3."""
    model = sn.load(VERSION_2_ONLINE)
    sn.save(model, tmp_path / "resaved.npz")
    with np.load(tmp_path / "resaved.npz") as saved:
        assert saved["design_options"].tolist() == [8000, 1, 0]
        options = np.array([8000, 1, version_2_flag])
        np.savez(tmp_path / "flagged.npz", **(dict(saved) | {"design_options": options}))
    loaded = sn.load(tmp_path / "flagged.npz")
    assert np.array_equal(loaded.predict(vowel), model.predict(vowel))
    state = loaded.get_state()
    with np.load(VERSION_2_ONLINE) as original:
        assert np.array_equal(state["level"], original["unit"])
        for key in set(original) - {"header", "trained_on", "design_options", "unit"}:
            assert np.array_equal(state[key], original[key]), key


def test_save_rejects_unfitted_and_external_predictors(tmp_path, vowel):
    with pytest.raises(sn.InputError, match="Ridge cannot be saved"):
        sn.save(sn.make_predictor(Ridge()).fit(vowel, 8000), tmp_path / "m.npz")
    with pytest.raises(sn.InputError, match="not fitted"):
        sn.save(sn.make_predictor("lpc"), tmp_path / "m.npz")
    assert not any(tmp_path.iterdir())


def write_modified_model(tmp_path, name, header_changes, **array_changes):
    """Write a modified copy of the version 1 fixture `name`, and return its path."""
    with np.load(VERSION_1_DIRECTORY / f"{name}.npz") as saved:
        header = json.dumps(json.loads(saved["header"].item()) | header_changes)
        np.savez(tmp_path / "m.npz", **(dict(saved) | {"header": header} | array_changes))
    return tmp_path / "m.npz"


def test_load_rejects_newer_pickled_and_inconsistent_files(tmp_path):
    with pytest.raises(sn.InputError, match=r"version 99.*upgrade"):
        sn.load(write_modified_model(tmp_path, "lpc", {"version": 99}))
    with pytest.raises(sn.InputError, match="corrupt"):
        sn.load(write_modified_model(tmp_path, "lpc", {}, offset=np.array([object()])))
    for name in ("lpc", "lowd", "dynamic", "rls"):
        with pytest.raises(sn.InputError, match=r"m\.npz"):
            sn.load(write_modified_model(tmp_path, name, {"options": {"order": 40}}))


@given(position=st.floats(0, 0.999), truncate=st.booleans())
def test_load_rejects_corrupt_file_or_predicts_identically(
    tmp_path_factory, vowel, position, truncate
):
    content = bytearray((VERSION_1_DIRECTORY / "lpc.npz").read_bytes())
    index, path = int(position * len(content)), tmp_path_factory.mktemp("damaged") / "m.npz"
    content[index] ^= 0x55
    path.write_bytes(content[:index] if truncate else content)
    try:
        loaded = sn.load(path)
    except sn.InputError as error:
        assert "m.npz" in str(error)
    else:
        assert np.array_equal(
            loaded.predict(vowel), sn.load(VERSION_1_DIRECTORY / "lpc.npz").predict(vowel)
        )


def test_score_rejects_loaded_model_at_different_rate(vowel):
    with pytest.raises(sn.InputError, match=r"8000 Hz.*16000 Hz"):
        sn.score(sn.load(VERSION_1_DIRECTORY / "lpc.npz"), vowel, 16000, mode="held-out")


def test_load_rejects_import_path_as_predictor_name(tmp_path):
    with pytest.raises(sn.InputError, match="unknown predictor"):
        sn.load(write_modified_model(tmp_path, "lpc", {"predictor": "sklearn.linear_model.Ridge"}))


def test_save_overwrites_only_unmodified_model_that_it_wrote(tmp_path, vowel):
    first, second = (sn.make_predictor("lpc", order=order).fit(vowel, 8000) for order in (2, 4))
    (tmp_path / "notes.txt").write_text("user data")
    for path in (tmp_path / "notes.txt", write_modified_model(tmp_path, "rls", {})):
        content = path.read_bytes()
        with pytest.raises(sn.InputError, match="would be overwritten"):
            sn.save(first, path)
        assert path.read_bytes() == content
    (path := tmp_path / "empty.npz").touch()
    for model in (first, second):
        sn.save(model, path)
    assert sn.load(path).options == second.options


def test_provenance_recognises_transformed_training_audio(tmp_path, speech_8k):
    sn.save(sn.make_predictor("lpc").fit(speech_8k, 8000), tmp_path / "m.npz", trained_on=speech_8k)
    provenance = read_model(tmp_path / "m.npz")[1]
    transformed_signals = [
        quantise(speech_8k, 8),
        np.rint(speech_8k * 2**14),
        0.1 - speech_8k,
        np.pad(speech_8k, 999),
        speech_8k[12_000:24_000],
    ]
    for signal in transformed_signals:
        assert provenance.match_recording(signal, 8000).get_mode_label(False) == "in-sample"
    assumed_held_out = replace(provenance, unseen=True)
    assert assumed_held_out.match_recording(speech_8k, 8000).get_mode_label(False) == "in-sample"
    for other_speech in sn.read_audio(sn.bundled("arctic_a0009.wav"), 8000)[0], speech_8k[::-1]:
        assert provenance.match_recording(other_speech, 8000).get_mode_label(False) == "pretrained"
        assert (
            assumed_held_out.match_recording(other_speech, 8000).get_mode_label(False) == "held-out"
        )
    clips = np.split(speech_8k, 16)
    modes = {provenance.match_recording(clip, 8000).get_mode_label(False) for clip in clips}
    assert modes == {"in-sample", "pretrained"}


@pytest.mark.parametrize("name", ["lowd", "dynamic"])
def test_loaded_network_is_level_invariant_and_includes_linear_baseline(tmp_path, speech_8k, name):
    sn.save(sn.make_predictor(name).fit(speech_8k, 8000), tmp_path / "m.npz")
    model = sn.load(tmp_path / "m.npz")
    other_speech = sn.read_audio(sn.bundled("arctic_a0009.wav"), 8000)[0]
    model_row, *baseline_rows = sn.compare([model], other_speech, 8000, mode="pretrained").rows()
    rescaled_speech = 0.2 - 0.003 * other_speech
    rescaled_row = sn.compare([model], rescaled_speech, 8000, mode="pretrained").rows()[0]
    assert (rescaled_row["gain_db"], rescaled_row["margin_db"]) == pytest.approx(
        (model_row["gain_db"], model_row["margin_db"]), abs=0.01
    )
    linear = sn.make_predictor("lpc:method=covariance").fit(speech_8k, 8000)
    assert [row["predictor"] for row in baseline_rows] == ["lpc trained on the same audio", "rls"]
    assert baseline_rows[0]["gain_db"] == pytest.approx(
        sn.score(linear, other_speech, 8000, mode="pretrained").gain_db, abs=0.05
    )
