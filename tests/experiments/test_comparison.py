import numpy as np
import pytest

import speechnlp as sn
from speechnlp.evaluation.labelled_predictor import expand_orders, label_predictors
from speechnlp.experiments.common.thesis import for_noisy_segment
from speechnlp.experiments.noise import NoiseSweep
from speechnlp.frontend.segments import slice_to_seconds


class Mean:
    """Declares no order."""

    n_parameters = 0

    def __init__(self, order=32):
        self.context = order

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return (
            np.convolve(np.append(0, samples), np.ones(self.context))[: len(samples)] / self.context
        )


@pytest.mark.parametrize(
    ("mode", "baseline", "others"),
    [
        ("in-sample", "lpc", ["linear fit beside lowd"]),
        (
            "held-out",
            "lpc:method=covariance",
            ["lpc:method=covariance,pitch=true", "linear fit beside lowd"],
        ),
        ("causal", "rls", ["lpc:pitch=true", "linear fit beside lowd"]),
    ],
)
def test_a_network_never_stands_alone(vowel, mode, baseline, others):
    own, against, *rest = sn.compare(["lowd"], vowel, 8000, mode=mode).rows()
    assert [row["predictor"] for row in (against, *rest)] == [baseline, *others]
    linear = sn.evaluate(baseline, vowel, 8000, mode=mode)
    assert own["margin_db"] == pytest.approx(own["gain_db"] - linear.gain_db)


def test_the_in_sample_control_has_as_many_parameters(vowel):
    own, _, control = sn.compare(
        ["lowd:regularize=false,max_parameters=90"], vowel, 8000, mode="in-sample"
    ).rows()
    assert 12 < own["n_parameters"] == control["n_parameters"]


def test_a_causal_control_is_refitted_as_often_as_its_network(vowel):
    own = sn.compare(["lowd:trainer=ols,linear_term=false"], vowel, 8000, mode="causal").rows()[0]
    linear = sn.evaluate("lpc:method=covariance,frame_seconds=0.03", vowel, 8000, mode="causal")
    assert own["linear_fit_gain_db"] == linear.gain_db


def test_without_an_order_the_baseline_reads_as_far_back(vowel):
    assert [row["order"] for row in sn.compare([Mean()], vowel, 8000).rows()] == [32, 32, 32]


def test_a_shared_order_gives_way_to_a_written_one():
    made = expand_orders(
        label_predictors(["lpc", "lpc:order=3", "online", Mean, sn.LPCPredictor()]), [8, 10]
    )
    assert [each.order for each in made] == [8, 10, 3, None, 8, 10, 8, 10]


def test_the_thesis_lowers_its_thresholds_in_noise():
    voiced = label_predictors(["lowd:trainer=lms"])[0].with_default_options(scale_range=(-1.0, 1.0))
    thresholds = [
        each.predictor.options["final_threshold"] for each in (voiced, for_noisy_segment(voiced))
    ]
    assert thresholds[1] < thresholds[0]
    assert for_noisy_segment(voiced).predictor.scale_range == (-1, 1)


def test_noise_is_added_at_the_stated_ratio(speech_8k):
    span = slice(6600, 7400)
    sweep = NoiseSweep(snrs=[7], mode="held-out", **slice_to_seconds(span, 8000))
    points = sweep.points(label_predictors(["lpc"]), speech_8k, 8000, references=False)
    added = (points[1].comparison.split.signal - speech_8k)[span]
    assert 10 * np.log10(speech_8k[span].var() / added.var()) == pytest.approx(7)


def test_a_result_has_rows_a_figure_and_files(speech_8k, tmp_path):
    sweep = sn.gain_by_order(
        ["lpc", Mean], speech_8k, 8000, orders=range(2, 5), mode="held-out", start=0.8, end=0.9
    )
    gains = [
        sn.evaluate(f"lpc:order={p}", speech_8k, 8000, start=0.8, end=0.9).gain_db
        for p in (2, 3, 4)
    ]
    assert [row["gain_db"] for row in sweep.rows() if row["predictor"] == "lpc"] == gains
    assert sweep.plot().axes[0].lines[0].get_ydata().tolist() == gains
    sweep.save(tmp_path, figure_format="pdf")
    assert {"gain.csv", "gain_vs_order.png", "gain_vs_order.pdf", "report.html"} < {
        p.name for p in tmp_path.iterdir()
    }
    assert "Mean loses" in str(sweep) and "<table>" in sweep._repr_html_()
