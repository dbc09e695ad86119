import numpy as np
from scipy.signal import lfilter

import speechnlp as sn


def test_lpc_gains_matches_evaluate_at_every_order(speech_8k):
    selection = {"start": 0.8, "end": 1.203}
    expected = [
        sn.evaluate(f"lpc:order={order}", speech_8k, 8000, mode="in-sample", **selection).gain_db
        for order in range(1, 19)
    ]
    assert np.allclose(sn.lpc.lpc_gains(speech_8k, 8000, 18, **selection), expected, atol=1e-8)


def test_choose_order_identifies_ar_order(ar2):
    signal, _ = ar2
    assert sn.lpc.choose_order(lfilter([1], [1, 0.5, 0.6], signal)) == 4
    assert sn.lpc.choose_order(np.random.default_rng(1).standard_normal(5000)) == 0
    mdl_orders = sn.lpc.choose_order(signal, criterion="mdl", frame_length=500)
    aic_orders = sn.lpc.choose_order(signal, criterion="aic", frame_length=500)
    assert np.mean(mdl_orders == 2) > 0.9
    assert (aic_orders >= mdl_orders).all() and (aic_orders > mdl_orders).any()
