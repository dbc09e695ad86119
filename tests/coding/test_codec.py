"""`code` and `decode`: round trips, stability, the data format and its validation."""

import os
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter

import speechnlp as sn

NOISE = np.random.default_rng(0).standard_normal(12_000)
MODE_OPTIONS = {
    "fixed": {"bitrate": 24000},
    "variable": {"bitrate": 24000, "entropy": True},
    "lossless": {},
}
ADAPTIVE_SPECS = ["lpc", "rls", "online"]
ADAPTIVE_SPECS += [
    f"online:{option}" for option in ("effort=best", "stages=pitch", "stages=short-term")
]
parametrize_modes = pytest.mark.parametrize("options", MODE_OPTIONS.values(), ids=MODE_OPTIONS)


class FirstOrderAR:
    """A user-defined predictor, x̂[t] = weight·x[t − 1]."""

    context, n_parameters = 1, 1

    def __init__(self, weight=0.9):
        self.weight = weight

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return self.weight * np.append(0, samples[:-1])

    def iterate(self, seed, n_samples, excitation=None):
        return np.zeros(n_samples)


def quantise_to_16_bits(samples):
    return np.clip(np.rint(samples * 32768), -32768, 32767) / 32768


def compute_max_frame_rms(samples):
    """Return the highest RMS of any 20 ms frame at 8 kHz."""
    return np.sqrt(np.mean(samples.reshape(-1, 160) ** 2, axis=1).max())


@parametrize_modes
@pytest.mark.parametrize(
    "predictor", ["lpc", "lpc:pitch=true", "rls", "lowd", "online", FirstOrderAR()]
)
def test_decode_reconstructs_speech_from_bytes(speech_8k, predictor, options):
    speech = quantise_to_16_bits(speech_8k[5000:9000])
    encoded = sn.code(predictor, speech, 8000, **options)
    decoded, rate = sn.decode(bytes(encoded.data), predictor)
    # `encoded.samples` calls `decode`, so the reference must come from outside the data format.
    packet = sn.Encoder(predictor, 8000, **options).encode(speech)
    expected = sn.Decoder(predictor, 8000, **options).decode(packet, len(speech))
    assert rate == 8000 and np.array_equal(decoded, expected)
    assert encoded.bits_per_sample == 8 * len(encoded.data) / 4000
    if options:
        assert encoded.segmental_snr_db > 17
        # At a variable rate, the bits left in the reservoir at the end are unused.
        min_bits, max_bits = (2.6, 3) if "entropy" in options else (3, 3.1)
        assert min_bits < encoded.bits_per_sample <= max_bits
    else:
        assert np.array_equal(decoded, speech)


@given(arrays(np.int16, st.integers(1, 600)), st.sampled_from(ADAPTIVE_SPECS))
def test_code_lossless_round_trips_16_bit_audio(pcm, spec):
    assert np.array_equal(sn.decode(sn.code(spec, pcm, 8000).data, spec)[0] * 32768, pcm)


@given(arrays(np.int32, st.integers(1, 300), elements=st.integers(-(2**23), 2**23 - 1)))
def test_code_lossless_round_trips_24_bit_audio(pcm):
    assert np.array_equal(sn.code("rls", pcm << 8, 8000).samples * 2**23, pcm)


@pytest.mark.parametrize("spec", ADAPTIVE_SPECS)
def test_code_lossless_compresses_clipped_speech(speech_8k, spec):
    pcm = np.clip(speech_8k[3000:12_000] * 4 * 32768, -32768, 32767).astype(np.int16)
    assert (pcm.min(), pcm.max()) == (-32768, 32767)
    encoded = sn.code(spec, pcm, 8000)
    assert np.array_equal(encoded.samples * 32768, pcm)
    assert encoded.bits_per_sample < sn.code(FirstOrderAR(0), pcm, 8000).bits_per_sample - 1.5


def test_code_lossless_approaches_entropy_rate_of_ar_process():
    signal = np.rint(lfilter([1], [1, -1.5, 0.8], 100 * NOISE)).astype(int)
    entropy_rate = np.log2(100 * np.sqrt(2 * np.pi * np.e))
    assert 0 < sn.code("online", signal, 8000).bits_per_sample - entropy_rate < 0.1


def test_code_lossless_size_ignores_constant_low_bits(speech_8k):
    pcm8 = np.rint(speech_8k * 128).astype(int)
    sizes = [len(sn.code("rls", pcm, 8000).data) for pcm in (pcm8, pcm8 * 256, pcm8 * 256 + 3)]
    assert max(sizes) < 1.005 * min(sizes)


def test_code_snr_rises_with_bitrate_and_prediction_gain(speech_8k):
    snr_db = np.array(
        [
            [
                sn.code(spec, speech_8k, 8000, bitrate=8000 * bits).segmental_snr_db
                for bits in (2, 3, 4, 5)
            ]
            for spec in ("rls", "online")
        ]
    )
    assert (np.diff(snr_db, axis=1) > 4.5).all() and (np.diff(snr_db, axis=0) > 2.5).all()


STRESS_SIGNALS = {
    "leading silence": lambda x: np.r_[np.zeros(8000), x],
    "internal silence": lambda x: np.r_[x, np.zeros(8000), x],
    "clipping": lambda x: np.clip(30 * x, -1, 1),
    "full-scale noise": lambda x: np.sign(NOISE[:4000]) * np.abs(np.tanh(NOISE[4000:8000] * 3)),
    "60 dB rise": lambda x: np.r_[x / 1000, x],
    "60 dB drop": lambda x: np.r_[x, x / 1000, x / 1000],
    "sinusoid": lambda x: np.sin(0.3 * np.arange(4000)),
}


@parametrize_modes
@pytest.mark.parametrize("signal_name", STRESS_SIGNALS)
@pytest.mark.parametrize("spec", ["lpc", "online"])
def test_code_is_stable_on_stress_signals(speech_8k, spec, signal_name, options):
    samples = quantise_to_16_bits(STRESS_SIGNALS[signal_name](speech_8k[5000:9000]))
    encoded = sn.code(spec, samples, 8000, **options)
    noise = samples - encoded.samples
    # The output is clamped to ±1, so instability shows as a burst of noise and not in its peak.
    assert compute_max_frame_rms(noise) < 0.6 * compute_max_frame_rms(samples)
    assert encoded.snr_db > 9
    assert noise[-2000:].std() < samples[-2000:].std() / 2
    assert encoded.bits_per_sample <= (3.1 if options else 16.8)


@pytest.mark.parametrize("scale", [2.0**-40, 2.0**15])
def test_code_normalises_samples_far_from_full_scale(vowel, scale):
    unscaled, scaled = (sn.code("online", k * vowel, 8000, bitrate=16000) for k in (1, scale))
    assert 0.5 < np.abs(vowel).max() < 1
    assert np.array_equal(scaled.samples, scale * unscaled.samples)


@pytest.mark.parametrize("bitrate", [None, 32000])
@pytest.mark.parametrize(
    ("dtype", "full_scale", "offset"), [(np.int16, 2**15, 0), (np.uint8, 2**7, 2**7)]
)
def test_code_divides_integers_by_full_scale(vowel, dtype, full_scale, offset, bitrate):
    integers = np.rint(vowel * full_scale)
    decoded = sn.code("rls", (integers + offset).astype(dtype), 8000, bitrate=bitrate).samples
    assert np.std(decoded - integers / full_scale) <= (0.1 * vowel.std() if bitrate else 0)


@parametrize_modes
def test_decode_rejects_wrong_sample_count_in_header(vowel, options):
    data = sn.code("rls", quantise_to_16_bits(vowel), 8000, **options).data
    offset = data.index(0) + 5  # after the label's terminator and the rate
    for n_samples, message in (2**29, "cannot hold"), (0, "corrupted|checksum mismatch"):
        body = data[:offset] + n_samples.to_bytes(4, "little") + data[offset + 4 : -4]
        with pytest.raises(sn.InputError, match=message):
            sn.decode(body + zlib.crc32(body).to_bytes(4), "rls")
    # Long silence must not trigger the same limit.
    assert not sn.code("rls", np.zeros(300_000), 8000, **options).samples.any()


@given(relative_position=st.floats(0, 0.999), truncate=st.booleans())
def test_decode_rejects_corrupted_or_truncated_data(vowel, relative_position, truncate):
    data = bytearray(sn.code("rls", vowel, 8000, bitrate=16000).data)
    index = int(relative_position * len(data))
    data[index] ^= 0x10
    with pytest.raises(sn.InputError, match="corrupted"):
        sn.decode(bytes(data[:index] if truncate else data), "rls")


def test_decode_rejects_other_predictor_or_version(vowel, monkeypatch):
    data = sn.code("rls", vowel, 8000, bitrate=16000).data
    with pytest.raises(sn.InputError, match=r"coded by 'rls \d.*by predictor='rls:order=8"):
        sn.decode(data, "rls:order=8")
    with pytest.raises(sn.InputError, match="predicts differently"):
        sn.decode(sn.code(FirstOrderAR(0.9), vowel, 8000, bitrate=16000).data, FirstOrderAR(0.8))
    monkeypatch.setattr("speechnlp.coding.packets.__version__", "9.0")
    with pytest.raises(sn.InputError, match=r"by predictor='rls 9\.0'"):
        sn.decode(data, "rls")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "off that grid"),
        ({"bitrate": 20000}, "one of 16000, 24000"),
        ({"bitrate": 16, "entropy": True}, "from 4000"),
        ({"entropy": True}, "needs a bitrate"),
        ({"shaping": True}, "needs a bitrate"),
    ],
)
def test_code_rejects_invalid_options(vowel, options, message):
    with pytest.raises(sn.InputError, match=message):
        sn.code("rls", vowel, 8000, **options)


PRINT_ENCODED_BYTES_SCRIPT = """
import speechnlp as sn
samples, rate = sn.read_audio(sn.bundled("arctic_a0007.wav"))
for spec in "lpc:pitch=true", "lowd", "online":
    for options in {"entropy": True, "shaping": True}, {}:
        print(sn.code(spec, samples[12000:15000], rate, bitrate=32000, **options).data.hex())
"""


def test_code_gives_same_bytes_without_vector_instructions(tmp_path, capsys):
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    generic_cpu_output = subprocess.check_output(
        [sys.executable, "-c", PRINT_ENCODED_BYTES_SCRIPT], env=environment, text=True
    )
    exec(PRINT_ENCODED_BYTES_SCRIPT)
    assert capsys.readouterr().out == generic_cpu_output


def test_compare_coders_uses_20_ms_packets_against_opus(speech_8k):
    options = {"entropy": True, "shaping": True}
    result = sn.compare_coders(["rls"], speech_8k, 8000, bitrates=[9000], against="opus", **options)
    encoder = sn.Encoder("rls", 8000, bitrate=8800, **options)
    expected = sum(len(encoder.encode(chunk)) for chunk in speech_8k.reshape(-1, 160))
    assert result.rows()[0]["n_bytes"] == expected <= 9000 * 4 / 8
