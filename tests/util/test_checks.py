import numpy as np
import pytest

from speechnlp.util.checks import InputError, as_signal, check_choice


@pytest.mark.parametrize(
    ("samples", "message"),
    [("a.wav", "use sn.read_audio"), ((np.ones(9), 8000), "differ in shape")],
)
def test_as_signal_rejects_path_and_result_of_read_audio(samples, message):
    with pytest.raises(InputError, match=message):
        as_signal(samples)


def test_check_choice_abbreviates_long_value():
    with pytest.raises(InputError, match=r"^unknown window .{1,40}; choose from hann$"):
        check_choice("window", np.ones(900), ["hann"])
