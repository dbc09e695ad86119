import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from speechnlp.frontend.embedding import delay_embed


@given(st.integers(1, 6), st.integers(1, 5))
def test_delay_embed_uses_documented_delays(order, lag):
    X, y = delay_embed(np.arange(40), order=order, lag=lag)
    assert (y[:, None] - X == 1 + lag * np.arange(order)).all()
    assert (X.min(), y.max()) == (0, 39)
