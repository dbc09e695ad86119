"""Training examples for the correction network: feature vectors and the errors that follow them."""

import numpy as np

from speechnlp.adaptive.online.config import OnlineConfig
from speechnlp.adaptive.online.correction_network import N_OUTPUTS
from speechnlp.adaptive.online.features import count_features
from speechnlp.adaptive.online.pipeline import CENTRE, SCALE, OnlineState, init_online_state
from speechnlp.jit.compiler import loop_kernel
from speechnlp.jit.sample_loop import update_state
from speechnlp.jit.simd import Float32Array
from speechnlp.util.checks import Array


def make_training_examples(
    samples: Array, rate: int, config: OnlineConfig
) -> tuple[Float32Array, Array, Array]:
    """Return features (n, n_features), targets (n,) and scales (n,), skipping digital silence.

    target · scale is the prediction error of the combiner, which precedes the network.
    """
    n_features = count_features(len(config.experts))
    # A network without units and with zero weights makes the pipeline compute the features.
    shapes = {
        "first": (n_features + 1, 0),
        "later": (0, 1, 0),
        "output": (n_features + 1, N_OUTPUTS),
        "control": (n_features + 1,),
    }
    zero_weights = {name: np.zeros(shape) for name, shape in shapes.items()}
    state = init_online_state(rate, config, zero_weights)
    features = np.empty((len(samples), n_features), np.float32)
    errors, scales = np.empty((2, len(samples)))
    count = _collect_examples(state, samples, features, errors, scales)
    return features[:count], errors[:count] / scales[:count], scales[:count]


@loop_kernel
def _collect_examples(
    state: OnlineState, samples: Array, features: Float32Array, errors: Array, scales: Array
) -> int:
    """Fill the leading rows of `features`, `errors` and `scales`, and return the row count."""
    count = 0
    for sample in samples:
        if state.next_prediction[SCALE]:
            errors[count] = sample - state.next_prediction[CENTRE]
            scales[count] = state.next_prediction[SCALE]
            for i in range(features.shape[1]):
                features[count, i] = state.features.values[i]
            count += 1
        update_state(state, sample)
    return count
