import numpy as np
import pytest

import speechnlp as sn


def test_envelope_peaks_at_resonance_and_matches_spectrum_level(ar2, ax):
    signal, a = ar2
    spectrum, envelope = sn.plot.envelope(signal[:4000], 8000, 2, ax=ax).lines
    kilohertz, envelope_db = envelope.get_data()
    resonance_khz = np.angle(np.roots(a)[0]) * 4 / np.pi
    assert kilohertz[envelope_db.argmax()] == pytest.approx(resonance_khz, abs=0.03)
    assert np.mean(10 ** ((spectrum.get_ydata() - envelope_db) / 10)) == pytest.approx(1, abs=0.1)
