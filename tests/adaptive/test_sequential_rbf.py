"""`lowd` and `dynamic` with `trainer=sequential`."""

import numpy as np
import pytest

import speechnlp as sn
from speechnlp.adaptive.sequential_rbf import N_OUTPUTS

parametrize_networks = pytest.mark.parametrize("name", ["lowd", "dynamic"])
NOISE = np.random.default_rng(0).standard_normal(4000)


@parametrize_networks
def test_sequential_rbf_outperforms_linear_term_on_speech(speech_8k, name):
    row = sn.compare([name], speech_8k, 8000, mode="causal").rows()[0]
    # The baseline is the tuned `rls`, whose order of 40 already spans short pitch periods.
    assert row["margin_db"] > 1 and row["gain_db"] - row["linear_fit_gain_db"] > 0.7


@parametrize_networks
def test_sequential_rbf_learns_logistic_map(name):
    orbit = [0.3]
    for _ in range(3999):
        orbit.append(3.99 * orbit[-1] * (1 - orbit[-1]))
    assert sn.compare([f"{name}:order=2"], orbit, 8000, mode="causal").rows()[0]["margin_db"] > 8


def count_units_per_chunk(spec, *chunks):
    stream, counts = sn.stream(spec, 8000), []
    for chunk in chunks:
        stream.predict(chunk)
        counts.append(stream.get_diagnostics()["units"])
    return counts


def compute_periodic_noise_gain(spec, period_ms):
    """Return the gain in dB on periodic noise, which requires a unit that is one period old."""
    samples = np.resize(NOISE[: round(8 * period_ms)], 4000)
    errors = samples - sn.stream(spec, 8000).predict(samples)
    return 10 * np.log10(samples.var() / errors[2000:].var())


def test_sequential_rbf_inserts_one_unit_per_sample_up_to_max_units():
    chunks = NOISE[:50], NOISE[50:100], NOISE[100:]
    assert count_units_per_chunk("dynamic", *chunks) == [34, 84, 144]  # delayed by 16 samples
    assert count_units_per_chunk("dynamic:trainer=sequential,max_units=64", *chunks) == [34, 64, 64]


def test_sequential_rbf_delays_insertion_by_2_ms():
    stream = sn.stream("dynamic", 8000)
    stream.predict(np.r_[NOISE[:500], 1000])
    has_click_centre = []
    for sample in NOISE[500:520]:
        stream.predict([sample])
        has_click_centre.append(stream.state.centres.max() * stream.state.normaliser.scale > 500)
    assert has_click_centre.index(True) + 1 == 16


@parametrize_networks
def test_sequential_rbf_expires_unit_20_ms_after_its_sample(name):
    assert (
        compute_periodic_noise_gain(name, 19.5) > 20 > 3 > compute_periodic_noise_gain(name, 20.5)
    )


def test_sequential_rbf_replaces_oldest_unit_when_full():
    spec = "dynamic:trainer=sequential,max_units=64"  # 8 ms of samples
    assert compute_periodic_noise_gain(spec, 9.5) > 20 > 3 > compute_periodic_noise_gain(spec, 10.5)


@parametrize_networks
def test_sequential_rbf_prunes_duplicates_and_regrows_on_new_input(name):
    before, repeating, after = count_units_per_chunk(
        name, NOISE, np.resize(NOISE[:40], 4000), NOISE
    )
    assert repeating <= 40 and min(before, after) > 130


@parametrize_networks
def test_sequential_rbf_free_run_inserts_no_units_and_rarely_saturates(speech_8k, name):
    peaks = []
    for end in range(4000, 24_000, 1000):
        stream = sn.stream(name, 8000)
        stream.predict(speech_8k[:end])
        peaks.append(np.abs(stream.iterate(np.zeros(4000))).max() / np.abs(speech_8k[:end]).max())
        assert peaks[-1] > 1 or stream.get_diagnostics()["units"] == 0
    assert max(peaks) < 1.501 and np.sum(np.array(peaks) > 1) <= 3


def test_sequential_rbf_benefits_from_lookahead_output(speech_8k):
    complete, ablated = sn.stream("lowd", 8000), sn.stream("lowd", 8000)
    indices = ablated.state.ensemble.regressor_indices
    indices[indices == 0] = N_OUTPUTS  # replace the lookahead output with an older one
    errors = [np.var(speech_8k - stream.predict(speech_8k)) for stream in (complete, ablated)]
    assert errors[0] < 0.995 * errors[1]


def test_sequential_rbf_has_3_inputs_for_lowd_and_12_for_dynamic():
    assert [len(sn.stream(name, 8000).state.centres) for name in ("lowd", "dynamic")] == [3, 12]


@pytest.mark.parametrize(
    ("name", "trainers"), [("lowd", ["ols", "lms"]), ("dynamic", ["lm", "gd"])]
)
def test_compare_selects_default_trainer_by_mode_and_reports_it(vowel, name, trainers):
    def get_trainer_and_gain(spec, mode):
        row = sn.compare([spec], vowel, 8000, mode=mode).rows()[0]
        return row["trainer"], row["gain_db"]

    for mode, trainer in {"causal": "sequential", "held-out": trainers[0]}.items():
        assert get_trainer_and_gain(name, mode) == get_trainer_and_gain(
            f"{name}:trainer={trainer}", mode
        )
        assert get_trainer_and_gain(f"{name}:order=8,random_state=1", mode)[0] == trainer
    for trainer in trainers:
        assert get_trainer_and_gain(f"{name}:trainer={trainer}", "causal")[0] == trainer


@pytest.mark.parametrize(
    ("spec", "trainer"),
    [
        ("lowd:max_parameters=600", "ols"),
        ("lowd:frame_seconds=0.03", "ols"),
        ("dynamic:prune=true", "lm"),
        ("lowd:trainer=sequential,decay=3", "lms"),
        ("dynamic:trainer=lm,max_units=32", "sequential"),
    ],
)
def test_evaluate_and_stream_reject_option_of_other_trainer_and_name_that_trainer(
    vowel, spec, trainer
):
    for run in (lambda: sn.evaluate(spec, vowel, 8000, mode="causal"), lambda: sn.stream(spec, 8)):
        with pytest.raises(sn.InputError, match=f"set trainer={trainer} "):
            run()


@parametrize_networks
def test_evaluate_in_sample_prediction_is_unchanged_by_longer_selection(speech_8k, name):
    short, long = (
        sn.evaluate(name, speech_8k, 8000, mode="in-sample", start=0.8, end=end).prediction
        for end in (1.1, 1.11)
    )
    assert np.array_equal(short, long[: len(short)])
