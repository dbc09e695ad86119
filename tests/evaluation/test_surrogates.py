import numpy as np
import pytest

import speechnlp as sn

FAST_PREDICTOR = "lowd:order=4,candidates=32,sharp_units=false"
NORMALISED_TIME = np.linspace(0, 1, 800)
parametrize_nulls = pytest.mark.parametrize("null", ["noise", "pulses"])


@pytest.fixture
def count_false_positives(make_linear_vowel):
    """Return a function that counts the rejections of `null` on 20 transformed linear vowels."""

    def count_rejections(null, transform):
        rng = np.random.default_rng(0)
        pulse_amplitude = 25 if null == "pulses" else 0
        vowels = (make_linear_vowel(rng, period, pulse_amplitude) for period in range(40, 80, 2))
        return sum(
            sn.surrogate_test(FAST_PREDICTOR, transform(x), 8000, null=null).rejected
            for x in vowels
        )

    return count_rejections


@parametrize_nulls
def test_surrogate_test_rejects_null_for_henon_map(null):
    henon = [0.3, 0.1]
    for _ in range(798):
        henon.append(1 - 1.4 * henon[-1] ** 2 + 0.3 * henon[-2])
    result = sn.surrogate_test(FAST_PREDICTOR, henon, 8000, null=null)
    assert (result.p_value, len(result.surrogate_margins_db)) == (0.05, 19)
    assert result.margin_db == sn.compare([FAST_PREDICTOR], henon, 8000).rows()[0]["margin_db"]
    assert f"The {null} null" in str(result) and "is rejected" in str(result)


@parametrize_nulls
def test_surrogate_test_false_positives_on_stationary_linear_signal(count_false_positives, null):
    assert count_false_positives(null, lambda x: x) <= 2


@parametrize_nulls
def test_surrogate_test_false_positives_on_linear_signal_with_trend(count_false_positives, null):
    assert count_false_positives(null, lambda x: x / x.std() + 3 * NORMALISED_TIME) <= 3


def test_surrogate_test_false_positives_on_decaying_pulses(count_false_positives):
    assert count_false_positives("pulses", lambda x: x * 0.03**NORMALISED_TIME) <= 3


def test_surrogate_test_reports_insufficient_surrogate_count(vowel):
    assert "fewer than 19" in str(sn.surrogate_test(FAST_PREDICTOR, vowel, 8000, n=5))
