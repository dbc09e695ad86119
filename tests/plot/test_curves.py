from io import BytesIO

import pytest

import speechnlp as sn


def test_curves_escapes_and_shortens_legend_label(ax):
    sn.plot.curves([{"predictor": "_$a^$" + "x" * 99, "order": 2, "gain_db": 1.0}], ax=ax).legend()
    ax.figure.savefig(BytesIO())  # raises if the label is parsed as mathtext
    assert len(ax.get_legend_handles_labels()[1][0]) < 35


@pytest.mark.parametrize("n_samples", range(29400, 30000, 160))
def test_gain_over_time_draws_last_bin_within_signal(speech_8k, ax, n_samples):
    result = sn.evaluate("lpc", speech_8k[:n_samples], 8000, mode="causal")
    assert 3.6 < sn.plot.gain_over_time(result, ax=ax).lines[0].get_xdata()[-1] < n_samples / 8000
