"""The correction network, with its float16 arithmetic, pretrained weights and training examples."""

import numpy as np
import pytest
from numba import njit
from numba.core.codegen import JITCPUCodegen

import speechnlp as sn
from speechnlp.adaptive.online import correction_network
from speechnlp.adaptive.online.config import CONFIGS, WEIGHTS_DIRECTORY, load_pretrained_weights
from speechnlp.adaptive.online.correction_network import LINEAR_CORRECTION, init_network_state
from speechnlp.adaptive.online.training_examples import make_training_examples
from speechnlp.jit.simd import LANES, load, make_aligned_float32, round_mantissa, store


@njit
def evaluate_network(*arguments):
    """Call the inlined kernel, which has no Python entry point."""
    correction_network.evaluate_network(*arguments)


@pytest.mark.parametrize("effort", CONFIGS)
def test_evaluate_network_matches_numpy_forward_pass(effort):
    pretrained = load_pretrained_weights(effort, "all", 8000)
    weights = {name: array.astype(float) for name, array in pretrained.items()}
    x = np.random.default_rng(0).normal(0.3, 0.2, len(weights["control"]) - 1).astype(np.float32)

    def apply_affine(matrix, inputs):
        return np.append(inputs, 1) @ matrix

    def apply_layer(matrix, inputs):
        projection, model = np.split(apply_affine(matrix, inputs), 2)
        return np.exp(-(projection**2)) * model

    hidden = apply_layer(weights["first"], x)
    for matrix in weights["later"]:
        hidden = hidden + apply_layer(matrix, hidden)
    state = init_network_state(weights, len(x))
    evaluate_network(state, x)
    outputs = apply_affine(weights["output"], np.append(x, hidden))
    expected = [*outputs, apply_affine(weights["control"], x)]
    np.testing.assert_allclose(state.outputs[: LINEAR_CORRECTION + 1], expected, atol=5e-3)


@pytest.mark.parametrize("use_hardware_conversion", [True, False])
def test_load_converts_every_finite_float16_exactly(monkeypatch, use_hardware_conversion):
    if not use_hardware_conversion:
        monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "generic", ""))

    @njit
    def convert_to_float32(bits, output):
        for start in range(0, len(bits), LANES):
            store(output, start, load(bits, start))

    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    converted = make_aligned_float32(len(values))
    convert_to_float32(values.view(np.uint16), converted)
    assert converted.tobytes() == values.astype(np.float32).tobytes()


def test_round_mantissa_makes_products_with_float16_exact():
    @njit
    def round_in_place(values):
        for start in range(0, len(values), LANES):
            store(values, start, round_mantissa(load(values, start)))

    rng = np.random.default_rng(0)
    inputs = (rng.normal(size=4096) * 10 ** rng.uniform(-44, 6, 4096)).astype(np.float32)
    weights = (rng.normal(size=4096) * 10 ** rng.uniform(-7, 3, 4096)).astype(np.float16)
    rounded = inputs.copy()
    round_in_place(rounded)
    np.testing.assert_allclose(rounded, inputs, rtol=2**-12, atol=1e-12)
    assert np.array_equal(rounded * weights, rounded.astype(float) * weights)


def test_pretrained_weights_are_under_1_mb_and_credit_librispeech():
    assert sum(path.stat().st_size for path in WEIGHTS_DIRECTORY.iterdir()) < 1e6
    assert "LibriSpeech" in (WEIGHTS_DIRECTORY / "LICENSE").read_text()


def test_make_training_examples_targets_uncorrected_residual(speech_8k):
    speech = speech_8k[6000:9000].copy()
    features, targets, scales = make_training_examples(speech, 8000, CONFIGS["normal"])
    residual = speech - sn.stream("online:stages=memory", 8000).predict(speech)
    assert np.isfinite(features).all() and features[-1000:].std(axis=0).all()
    assert np.corrcoef((targets * scales)[-1000:], residual[-1000:])[0, 1] > 0.99
