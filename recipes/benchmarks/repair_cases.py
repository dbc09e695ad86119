"""Test signals for damage detection, made from 16 kHz speech with a peak of 1."""

import subprocess

import numpy as np
from scipy.signal import resample_poly

RATE = 16000
PACKET_LENGTH = 320  # samples in 20 ms


def round_to_16_bits(samples):
    return np.rint(samples * 2**15).clip(-(2**15), 2**15 - 1) / 2**15


def apply_filter_graph(samples, graph):
    """Apply the FFmpeg filter `graph` to `samples`."""
    raw = f"-f f64le -ar {RATE} -ac 1"
    command = f"ffmpeg -v error {raw} -i - -af {graph} {raw} -".split()
    return np.frombuffer(subprocess.check_output(command, input=samples.tobytes()))


def make_undamaged(speech, rng):
    """Return {name: samples} of intact signals that resemble damage."""

    def make_tone(frequency_hz, sample_count):
        return np.sin(2 * np.pi * frequency_hz * (np.arange(sample_count) + 0.25) / RATE)

    def insert_beep(beep):
        return np.insert(0.5 * speech, rng.integers(RATE, 2 * RATE), beep)

    def add_noise(samples):
        return samples + rng.normal(0, 5e-4, len(samples))

    digit_length = rng.integers(800, 2000)
    dtmf_pairs = zip(rng.choice([697, 770, 852, 941], 6), rng.choice([1209, 1336], 6), strict=True)
    digits = [
        np.pad(make_tone(low_hz, digit_length) + make_tone(high_hz, digit_length), (800, 0)) / 4
        for low_hz, high_hz in dtmf_pairs
    ]
    time = np.arange(len(speech)) / RATE
    thump = -0.5 * np.exp(-3 * time) * np.cos(2 * np.pi * rng.uniform(1, 3) * time)
    packets = speech[: len(speech) // PACKET_LENGTH * PACKET_LENGTH].reshape(-1, PACKET_LENGTH)
    is_active = packets.std(axis=1, keepdims=True) > rng.uniform(0.05, 0.25) * speech.std()
    codes = np.rint(127 * np.log1p(255 * np.abs(speech)) / np.log(256))
    gate_threshold = rng.uniform(0.02, 0.06)
    gate_filter = f"agate=threshold={gate_threshold}:range=0:ratio=1000:attack=2:release=50"
    signals = {
        "DTMF digits": np.concatenate([0.5 * speech, *digits]),
        "Sine beep": insert_beep(0.6 * make_tone(rng.choice([440, 1000, 2000]), 6000)),
        "Square-wave beep": add_noise(
            insert_beep(0.6 * np.sign(make_tone(rng.uniform(200, 1000), 4000)))
        ),
        "Speech over a tone": 0.25 * (speech + make_tone(rng.choice([50, 400, 1000]), len(speech))),
        "Switch-on thump": add_noise(np.pad(thump + 0.3 * speech * (time > 0.5), (200, 0))),
        "Noise gate": apply_filter_graph(0.8 * speech, gate_filter),
        "Voice-activity gate": 0.8 * (packets * is_active).ravel(),
        "Limiter": apply_filter_graph(
            speech, f"volume={rng.uniform(2, 4)},alimiter=limit=0.9:level=0"
        ),
        "µ-law": 0.98 * np.sign(speech) * (256 ** (codes / 127) - 1) / 255,
    }
    return {name: round_to_16_bits(samples) for name, samples in signals.items()}


def make_damaged(speech, rng):
    """Return {name: (damaged samples, undamaged reference)}."""
    loud, quiet = 2.5 * speech, 0.5 * speech
    index = np.arange(len(speech))
    levels = (
        speech[: len(speech) // PACKET_LENGTH * PACKET_LENGTH]
        .reshape(-1, PACKET_LENGTH)
        .std(axis=1)
    )
    active_packets = np.flatnonzero(levels[5:-5] > 0.5 * speech.std())[::5] + 5
    is_lost = np.isin(index // PACKET_LENGTH, rng.permutation(active_packets)[:8])
    is_burst = is_lost & (index % PACKET_LENGTH < 40)
    clipped = loud.clip(-1, 1)
    signals = {
        "Clipping": (clipped, loud),
        "Clipping, then 1 LSB of noise": (clipped + rng.normal(0, 2**-15, len(loud)), loud),
        "Clipping, then resampling": (
            resample_poly(resample_poly(clipped, 3, 1), 1, 3) / 2,
            loud / 2,
        ),
        "Wraparound": ((1.5 * speech + 1) % 2 - 1, 1.5 * speech),
        "Packets of 20 ms, zeroed": (quiet * ~is_lost, quiet),
        "Packets of µ-law byte 0x00": (np.where(is_lost, -32124 / 2**15, quiet), quiet),
        "Full-scale bursts of 2.5 ms": (
            np.where(is_burst, rng.choice([-1, 1], len(index)), quiet),
            quiet,
        ),
    }
    return {
        name: (round_to_16_bits(samples), reference)
        for name, (samples, reference) in signals.items()
    }
