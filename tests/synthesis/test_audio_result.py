import numpy as np

import speechnlp as sn


def test_play_renders_audio_player_for_integer_samples(vowel):
    assert "<audio" in sn.play(np.rint(vowel * 1e4).astype(int), 8000)._repr_html_()
