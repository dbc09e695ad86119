import numpy as np
import pytest

import speechnlp as sn


def test_spectrogram_shows_tone_at_its_frequency_near_0_db(ax):
    sn.plot.spectrogram(np.sin(np.pi / 4 * np.arange(4000)), 8000, ax=ax)
    image = ax.images[0].get_array()
    assert image[:, 50].argmax() / (len(image) - 1) == 0.25
    assert image.max() == pytest.approx(0, abs=7)


def test_spectrogram_of_long_signal_limits_columns_and_shows_tone():
    ax = sn.plot.spectrogram(np.sin(np.pi / 2 * np.arange(10**6)), 8000)
    image = ax.images[0].get_array()
    assert image.shape[1] < 1100
    assert image[:, 500].argmax() == (len(image) - 1) // 2


def test_spectrogram_of_long_signal_shows_every_impulse(ax):
    signal = np.zeros(600 * 8000)
    impulse_indices = np.linspace(0, len(signal) - 1, 97).astype(int)
    signal[impulse_indices] = 1
    image = sn.plot.spectrogram(signal, 8000, ax=ax).images[0]
    row_db = image.get_array()[100]
    assert row_db[impulse_indices * len(row_db) // len(signal)].min() > -36
    assert np.ma.median(row_db) < -70
    assert image.get_extent()[:2] == [0, 600]


def test_waveform_envelope_includes_last_sample(ax):
    envelope = sn.plot.waveform(np.append(np.zeros(100_000), 1), 8000, ax=ax).collections[0]
    assert envelope.get_paths()[0].vertices.max(axis=0).tolist() == [12.5, 1]
