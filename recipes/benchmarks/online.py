"""Gain and speed of the causal predictors: online.py SPEECH_DIRECTORY [gains|stages|harm|speed]."""

from functools import partial

from harness import load_speech_set, measure_cpu_seconds, print_header, print_row, run_parts

# isort: split
import librosa
import numpy as np
from scipy import signal

import speechnlp as sn

SPEECH_SETS = [("sentences", 8000), ("digits", 8000), ("dev", 8000), ("other", 8000)]
SPEECH_SETS += [("sentences", 16000), ("dev", 16000), ("other", 16000)]
PREDICTORS = ("lpc", "lowd", "dynamic", "online", "online:effort=best")


def format_gains(values, sign="+"):
    return " / ".join(f"{value:{sign}.2f}" for value in values).replace("-", "−")


def compute_mean_gains(spec, signals, rate):
    """Return the pooled and the segmental causal gain in dB, averaged over `signals`."""
    results = [sn.evaluate(spec, samples, rate, mode="causal") for samples in signals]
    return np.mean([(result.gain_db, result.segmental_gain_db) for result in results], axis=0)


def benchmark_gains(speech_directory):
    """Print the gain of `rls`, and the improvement of every other predictor over it."""
    print_header("Speech", "`rls`", *(f"`{spec}`" for spec in PREDICTORS))
    for name, rate in SPEECH_SETS:
        signals = load_speech_set(speech_directory, name, rate)
        baseline = compute_mean_gains("rls", signals, rate)
        improvements = (
            format_gains(compute_mean_gains(spec, signals, rate) - baseline) for spec in PREDICTORS
        )
        print_row(f"{name}, {rate // 1000} kHz", format_gains(baseline, ""), *improvements)


def benchmark_stages(speech_directory):
    """Print the contribution of each stage of `online` to its improvement over `rls`."""
    keys = "short_term_db", "linear_pitch_db", "rbf_db", "linear_stage_db", "rbf_stage_db"
    headings = "Short-term", "Linear pitch", "RBF memory", "Linear stage", "RBF stage"
    print_header("Speech", *headings, "The networks' linear term")
    for name, rate in (("sentences", 8000), ("dev", 8000), ("dev", 16000)):
        table = []
        for samples in load_speech_set(speech_directory, name, rate):
            result = sn.compare(["online", "lowd"], samples, rate, mode="causal", split=True)
            lowd_row = result.rows()[1]
            linear_db = lowd_row["linear_fit_gain_db"] - lowd_row["gain_db"] + lowd_row["margin_db"]
            table.append([*(result.facts["gain_split"][key] for key in keys), linear_db])
            table[-1][0] -= lowd_row["gain_db"] - lowd_row["margin_db"]  # the gain of `rls`
        print_row(f"{name}, {rate // 1000} kHz", *np.mean(table, axis=0))


def generate_out_of_domain_signals(speech_directory, rate):
    """Yield (category, samples) for signals unlike the correction network's training speech."""
    rng, time = np.random.default_rng(0), np.arange(3 * rate) / rate
    for speech in load_speech_set(speech_directory, "dev", rate)[:5]:
        speech = speech[: len(time)]
        bandpass = signal.butter(6, (300, 3400), "bandpass", fs=rate, output="sos")
        telephone = signal.sosfilt(bandpass, speech / np.abs(speech).max() / 2)
        yield "telephone speech, µ-law", librosa.mu_expand(librosa.mu_compress(telephone))
        for snr_db in (0, 10):
            noise_deviation = speech.std() / 10 ** (snr_db / 20)
            yield "speech in noise", speech + rng.normal(0, noise_deviation, len(speech))
        noise = rng.normal(size=len(time))
        yield "noise", signal.lfilter([1], [1, -rng.choice([0, 0.9, 0.999])], noise)
        tone_hz = rng.uniform(100, 3000)
        for wave in (np.sin, signal.sawtooth, signal.square):
            yield "tones", wave(2 * np.pi * tone_hz * time) + 10 ** rng.uniform(-5, -2) * noise
        yield "tones", signal.chirp(time, 100, 3, tone_hz)
        music = 1e-3 * noise
        for onset in rng.uniform(0, 2.5, 15):  # plucked notes of six partials
            age, pitch = np.maximum(time - onset, 0), 110 * 2 ** (rng.integers(30) / 12)
            music += sum(
                np.sin(2 * np.pi * k * pitch * age) * np.exp(-2 * k * age) / k for k in range(1, 7)
            )
        yield "synthetic music", music


def benchmark_harm(speech_directory):
    """Print the minimum and mean gain that the correction network adds out of domain."""
    print_header("The trained stage adds (dB)", "Effort", "Least", "Mean")
    for effort, rates in (("normal", (8000, 16000, 44100)), ("best", (8000,))):
        improvements = {}
        for rate in rates:
            for category, samples in generate_out_of_domain_signals(speech_directory, rate):
                specs = f"online:effort={effort}", f"online:effort={effort},stages=memory"
                corrected_db, uncorrected_db = (
                    compute_mean_gains(spec, [samples], rate)[0] for spec in specs
                )
                improvements.setdefault(category, []).append(corrected_db - uncorrected_db)
        for category, values in improvements.items():
            print_row(category, effort, min(values), np.mean(values))


def benchmark_speed(speech_directory):
    """Print the CPU time per sample of each predictor."""
    print_header("µs for each sample", "`rls`", *(f"`{spec}`" for spec in PREDICTORS))
    for rate in (8000, 16000):
        samples = load_speech_set(speech_directory, "dev", rate)[0][: 4 * rate]
        jobs = (
            partial(sn.evaluate, spec, samples, rate, mode="causal")
            for spec in ("rls", *PREDICTORS)
        )
        print_row(
            f"{rate // 1000} kHz", *(1e6 * measure_cpu_seconds(job) / len(samples) for job in jobs)
        )


if __name__ == "__main__":
    run_parts(__doc__, benchmark_gains, benchmark_stages, benchmark_harm, benchmark_speed)
