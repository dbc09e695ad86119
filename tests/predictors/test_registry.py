import sys

import pytest

import speechnlp as sn
from speechnlp.predictors.registry import format_predictor


def test_format_predictor_round_trips():
    predictor = sn.make_predictor("lpc: order=16, pitch=True, frame_seconds=3e-2", method="burg")
    assert format_predictor(predictor) == "lpc:order=16,method=burg,pitch=true,frame_seconds=0.03"
    assert sn.make_predictor(format_predictor(predictor)).options == predictor.options


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("lwod", "did you mean 'lowd'"),
        ("lpc:ordre=3", "did you mean 'order'"),
        ("lpc:method=berg", "did you mean 'burg'"),
        ("lpc:order", "option=value"),
        ("lpc:order=2.5", "an integer"),
        ("lowd:order=100000", "to 512"),
        ("lpc:pitch=maybe", "true or false"),
        ("rls:forgetting=nan", "finite"),
        ("lowd:learning_rate=0.9", "set trainer=lms"),
        ("lowd:trainer=lms,shrinkage=0", "set trainer=ols"),
        ("dynamic:trainer=gd,recency=0", "trainer=gd does not weight its samples"),
        ("dynamic:max_epoch=9", "unknown option"),
        ("missing.Predictor", "cannot import"),
        ("os.system:command=true", "not a class"),
    ],
)
def test_make_predictor_names_cause_of_invalid_spec(spec, cause):
    with pytest.raises(sn.InputError, match=cause):
        sn.make_predictor(spec)


def test_format_predictor_round_trips_tuple_option():
    predictor = sn.make_predictor("lowd", trainer="lms", scale_range=(-0.25, 1e-3))
    assert sn.make_predictor(format_predictor(predictor)).options == predictor.options


def test_make_predictor_splits_options_between_regressor_and_front_end():
    predictor = sn.make_predictor(
        "sklearn.neural_network.MLPRegressor:hidden_layer_sizes=(4,3),order=5"
    )
    assert (predictor.context, predictor.regressor.hidden_layer_sizes) == (5, (4, 3))


def test_package_exports_resolve():
    assert [name for name in sn.__all__ if not callable(getattr(sn, name))] == ["lpc", "plot"]


def test_make_predictor_leaves_import_path_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    import_path = list(sys.path)
    sn.make_predictor("sklearn.linear_model.Ridge")
    assert sys.path == import_path
