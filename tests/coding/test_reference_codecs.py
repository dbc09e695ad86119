import numpy as np
import pytest
from scipy.signal import correlate

import speechnlp as sn
from speechnlp.coding.reference_codecs import run_reference_codec


@pytest.mark.parametrize(
    ("name", "rate", "bitrate", "min_snr_db"),
    [("g726", 8000, 32000, 20), ("g722", 16000, 64000, 20), ("opus", 8000, 16000, 15)],
)
def test_run_reference_codec_aligns_output_and_counts_payload(name, rate, bitrate, min_snr_db):
    samples, _ = sn.read_audio(sn.bundled("arctic_a0007.wav"), rate=rate)
    decoded, n_bytes = run_reference_codec(name, samples, rate, bitrate)
    assert 8 * n_bytes / 4 == pytest.approx(bitrate, rel=0.02 if name == "opus" else 0)
    assert correlate(decoded, samples).argmax() == len(samples) - 1
    assert 20 * np.log10(samples.std() / np.std(samples - decoded)) > min_snr_db


def test_run_reference_codec_is_invariant_to_level(speech_8k):
    loud, quiet = (
        run_reference_codec("g726", k * speech_8k, 8000, 32000)[0] / k for k in (1, 2**-10)
    )
    assert np.array_equal(loud, quiet)
