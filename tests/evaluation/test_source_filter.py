import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import kurtosis

from speechnlp.evaluation.source_filter import SourceFilter
from speechnlp.frontend.activity import compute_block_powers
from speechnlp.frontend.pitch import estimate_pitch_period
from speechnlp.synthesis.stability import compute_spectral_distance

NORMALISED_TIME = np.linspace(0, 1, 800)
parametrize_nulls = pytest.mark.parametrize("null", ["noise", "pulses"])


def generate_surrogates(samples, null="pulses"):
    source_filter = SourceFilter(samples, 8000)
    rng = np.random.default_rng(0)
    return np.array([source_filter.generate_surrogate(null, rng) for _ in range(300)])


@parametrize_nulls
def test_source_filter_preserves_level_and_spectrum_and_pitch_only_with_pulses(speech_8k, null):
    surrogate = SourceFilter(speech_8k, 8000).generate_surrogate(null, np.random.default_rng(1))
    log_powers = [np.log(compute_block_powers(x, 8000)) for x in (surrogate, speech_8k)]
    assert np.corrcoef(*log_powers)[0, 1] > 0.95
    assert abs(np.mean(np.subtract(*log_powers))) < 0.5
    vowel_slice = slice(6600, 7400)
    assert compute_spectral_distance(surrogate[vowel_slice], speech_8k[vowel_slice], 8000) < 4
    period = estimate_pitch_period(surrogate[vowel_slice], 8000)
    original_period = estimate_pitch_period(speech_8k[vowel_slice], 8000)
    assert (period == pytest.approx(original_period, rel=0.08)) == (null == "pulses")


@parametrize_nulls
def test_source_filter_preserves_low_frequency_trend(make_linear_vowel, null):
    vowel = make_linear_vowel(np.random.default_rng(0), 50)
    trend = 100 * np.sin(12 * NORMALISED_TIME)
    assert np.std(generate_surrogates(vowel + trend, null) - trend) < 1.2 * vowel.std()


def test_source_filter_detects_voicing_at_signal_edges(make_linear_vowel):
    vowel = make_linear_vowel(np.random.default_rng(0), 70)
    assert SourceFilter(vowel, 8000).periodicity.min() > 0.85


def test_source_filter_has_no_start_up_transient(make_linear_vowel):
    surrogates = generate_surrogates(make_linear_vowel(np.random.default_rng(0), 70))
    assert surrogates[:, :4].std() > 0.75 * surrogates.std()


def test_source_filter_preserves_level_at_high_pitch(make_linear_vowel):
    vowel = make_linear_vowel(np.random.default_rng(0), 19)  # the second harmonic is at the formant
    levels = np.percentile(generate_surrogates(vowel).std(axis=1), [5, 95])
    assert levels == pytest.approx(vowel.std(), rel=0.15)


def test_source_filter_does_not_always_boost_dominant_harmonic_at_high_pitch(make_linear_vowel):
    def compute_off_formant_power_fraction(x):
        power = np.abs(np.fft.rfft(x * np.hanning(800))) ** 2
        return 1 - power[..., 70:100].sum(axis=-1) / power.sum(axis=-1)

    vowel = make_linear_vowel(np.random.default_rng(0), 19)
    surrogate_fractions = compute_off_formant_power_fraction(generate_surrogates(vowel))
    ratios = surrogate_fractions / compute_off_formant_power_fraction(vowel)
    assert np.median(ratios) > 0.5  # 0.75 with the lag window, and 0.29 without
    assert np.mean(ratios > 1) > 0.3


def test_source_filter_jitters_pitch_around_estimate(make_linear_vowel):
    surrogates = generate_surrogates(make_linear_vowel(np.random.default_rng(0), 50))
    periods = [estimate_pitch_period(x, 8000) or 50 for x in surrogates]
    low, median, high = np.percentile(periods, [5, 50, 95])
    assert low < 49 and median == pytest.approx(50, abs=0.2) and high > 51


def test_source_filter_jitters_time_of_level_change(make_linear_vowel):
    envelope = np.where(NORMALISED_TIME < 0.5, 1, 0.01)
    vowel = make_linear_vowel(np.random.default_rng(0), 20) * envelope
    cumulative_energies = np.cumsum(generate_surrogates(vowel) ** 2, axis=1)
    change_indices = (cumulative_energies < 0.95 * cumulative_energies[:, -1:]).sum(axis=1)
    assert np.ptp(np.percentile(change_indices, [10, 90])) > 80


def test_source_filter_does_not_always_model_aperiodic_pulses_as_noise(formant_filter):
    rng = np.random.default_rng(0)
    excitation = rng.standard_normal(800)
    excitation[np.cumsum(rng.integers(50, 110, 9))] += 25
    vowel = lfilter([1], formant_filter, excitation)
    assert SourceFilter(vowel, 8000).periodicity.mean() < 0.6
    residuals = lfilter(formant_filter, [1], generate_surrogates(vowel))[:, 2:]
    assert np.percentile(kurtosis(residuals, axis=1), 75) > kurtosis(excitation) / 4
