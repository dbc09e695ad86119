"""Train the four pretrained correction networks from scratch, each with its linear ablation."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import torch
from online_stage.network import sample_training_set, train_network
from scipy import signal

from speechnlp.adaptive.online.config import TRAINED_RATES
from speechnlp.adaptive.online.correction_network import CORRECTION
from speechnlp.audio.reading import read_audio, read_recording
from speechnlp.audio.resampling import resample
from speechnlp.corpus.discovery import find_audio
from speechnlp.storage.output_directory import create_output_directory
from speechnlp.util.files import open_atomic

EXCERPT_SECONDS = 5
# (effort, rate): units per layer, layers, and then in millions: audio samples to read, examples in
# the training set, and examples presented to the optimiser.
NETWORKS = {
    ("best", 8000): (192, 3, 60, 16, 140),
    ("normal", 8000): (128, 3, 110, 22, 220),
    ("normal", 16000): (64, 3, 80, 14, 150),
    ("best", 16000): (128, 3, 30, 10, 80),
}


def train_all_networks(speech_directory, output_directory, budget_scale):
    """Write EFFORT-RATE.npz to `output_directory` for each entry of NETWORKS."""
    paths = [speech_directory / name for name in find_audio(speech_directory).names]
    for path in paths:  # rejects speech whose bandwidth is too low for the wideband networks
        read_recording(path, rate=max(TRAINED_RATES), require_full_band=True)
    create_output_directory(output_directory)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        list(pool.map(partial(train_and_save, paths, output_directory, budget_scale), NETWORKS))


def train_and_save(paths, output_directory, budget_scale, key):
    """Train the network NETWORKS[key] and its linear ablation, and write EFFORT-RATE.npz."""
    effort, rate = key
    n_units, n_layers, *budget = NETWORKS[key]
    n_samples, n_examples, n_presented = (round(1e6 * budget_scale * count) for count in budget)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    get_excerpt = partial(draw_augmented_excerpt, paths, rate, rng)
    features, labels = sample_training_set(get_excerpt, effort, rate, n_samples, n_examples, rng)
    weights = train_network(features, labels, n_units, n_layers, n_presented)
    linear_weights = train_network(features, labels, 0, 0, n_examples)
    weights["control"] = linear_weights["output"][:, CORRECTION]
    output_path = output_directory / f"{effort}-{rate}.npz"
    with open_atomic(output_path) as file:
        np.savez_compressed(file, **weights)
    print(f"Wrote {output_path}", flush=True)


def draw_augmented_excerpt(paths, rate, rng):
    """Return a random excerpt with a random speed, channel response and noise condition."""
    samples, native_rate = read_audio(paths[rng.integers(len(paths))])
    samples = samples[rng.integers(max(1, len(samples) - EXCERPT_SECONDS * native_rate)) :]
    # Speed perturbation simulates more speakers: the result is treated as sampled at `rate`.
    new_rate = 100 * round(rate / 100 * rng.uniform(0.82, 1.2))
    new_rate = min(new_rate, native_rate)  # never upsample
    samples, condition = samples[: EXCERPT_SECONDS * native_rate], rng.random()
    if condition < 0.3:  # many resamplers remove the top of the band
        samples = signal.fftconvolve(samples, signal.firwin(301, 0.477 * new_rate, fs=native_rate))
    samples = resample(samples, native_rate, new_rate)
    if rng.random() < 0.5:  # another microphone: spectral tilt and low-frequency phase shift
        samples = signal.lfilter([1, rng.uniform(-0.6, 0.6)], [1], samples)
        highpass = signal.butter(2, rng.uniform(20, 150), "highpass", fs=new_rate, output="sos")
        samples = signal.sosfilt(highpass, samples)
    noise = signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.standard_normal(len(samples)))
    if condition > 0.96:  # sinusoids in noise, so that the network does not degrade non-speech
        phases = np.outer(np.arange(len(samples)), rng.uniform(0.01, 3, rng.integers(1, 20)))
        samples = noise * 10 ** rng.uniform(-3, 1) + np.sin(phases).sum(axis=1)
    elif condition > 0.9:  # telephone band
        band = signal.butter(4, (300, 3400), "bandpass", fs=max(new_rate, 7000), output="sos")
        samples = signal.sosfilt(band, samples) + 0.003 * samples.std() * noise / noise.std()
    elif condition > 0.8:  # an SNR of 10 to 40 dB
        samples = samples + 10 ** rng.uniform(-2, -0.5) * samples.std() * noise / noise.std()
    return samples
