"""Benchmark free runs: synthesis.py SPEECH_DIRECTORY [sustain|speed|words]."""

import time

from harness import (
    load_digit_one_takes,
    load_recordings,
    load_speech_set,
    measure_cpu_seconds,
    print_header,
    print_row,
    run_parts,
)

# isort: split
import numpy as np
from pystoi import stoi
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares
lazy from parselmouth import Sound

import speechnlp as sn
from speechnlp.frontend.pitch import VOICING_THRESHOLD, make_pulse_train, track_pitch
from speechnlp.frontend.segments import loudest_voiced


def is_sustained_by_praat(sound, source):
    """Return whether the run's last 100 ms match `source`: level to 6 dB, Praat's pitch to 10 %."""

    def estimate_median_pitch(samples):
        track = Sound(samples - samples.mean(), sound.rate).to_pitch(pitch_floor=60)
        frequencies = track.selected_array["frequency"]
        return np.median(frequencies[frequencies > 0]) if frequencies.any() else np.nan

    tail = sound.samples[-sound.rate // 10 :]
    return (
        0.5 <= tail.std() / source.std() <= 2
        and abs(estimate_median_pitch(tail) / estimate_median_pitch(source) - 1) <= 0.1
    )


def benchmark_sustain(speech_directory):
    """Count the vowels that each predictor sustains for 1 s without excitation."""
    datasets = {"30 ones": list(load_digit_one_takes(speech_directory / "digits").values())}
    for rate in (8000, 16000):
        recordings = load_speech_set(speech_directory, "dev", rate)
        datasets[f"dev, {rate // 1000} kHz"] = [
            (x[loudest_voiced(x, rate)], rate) for x in recordings
        ]
    print_header(
        "Predictor", *(f"{name} ({len(vowels)})" for name, vowels in datasets.items()), "CPU s each"
    )
    for spec, search in (
        ("lowd", True),
        ("dynamic", True),
        ("lowd", False),
        ("lowd:trainer=lms", True),
        ("lowd:trainer=lms", False),
        ("lpc", False),
    ):
        cells, cpu_seconds = [], []
        for vowels in datasets.values():
            start = time.process_time()
            sounds = [
                sn.synthesize(spec, *vowel, excitation="none", search=search) for vowel in vowels
            ]
            cpu_seconds.append((time.process_time() - start) / len(vowels))
            praat_count = sum(
                is_sustained_by_praat(sound, x)
                for sound, (x, _) in zip(sounds, vowels, strict=True)
            )
            distances = [
                sound.judgement.spectral_distance_db
                for sound in sounds
                if sound.verdict == "sustained"
            ]
            cells.append(
                f"{len(distances)} [{praat_count}]"
                + (f", {np.mean(distances):.1f} dB" if distances else "")
            )
        print_row(f"`{spec}`" + ("" if search else ", as configured"), *cells, np.mean(cpu_seconds))


def benchmark_speed(speech_directory):
    """Time a free run of 100 RBF units against sysidentpy's of 100 polynomial terms.

    sysidentpy has no Gaussian basis functions, so only the number of terms is matched.
    """
    samples, rate = next(iter(load_digit_one_takes(speech_directory / "digits").values()))
    samples = samples / samples.std()
    model = sn.make_predictor("lowd:trainer=lms").fit(samples, rate)
    model.network_ = model.network_.take(np.arange(100))
    reference = FROLS(
        ylag=12,
        xlag=1,
        n_terms=100,
        order_selection=False,
        model_type="NAR",
        basis_function=Polynomial(degree=3),
        estimator=LeastSquares(),
    ).fit(y=samples[:, None])
    with np.errstate(all="ignore"):
        reference_seconds = measure_cpu_seconds(
            lambda: reference.predict(X=None, y=samples[:12, None], forecast_horizon=rate)
        )
    speedup = reference_seconds / measure_cpu_seconds(lambda: model.iterate(samples[:12], rate))
    print(f"\nA 100-node free run is {speedup:.0f} times as fast as sysidentpy's with 100 terms")


def run_lpc_vocoder(samples, rate):
    """Resynthesise with the textbook LPC vocoder: one filter per hop, and no overlap-add."""
    framing = {"frame_length": round(0.0256 * rate), "hop_length": rate // 100}
    frames = sn.lpc_frames(samples, 12, **framing)
    periods, periodicity = track_pitch(samples, rate, slice(0, len(samples)), 0.01)
    times = np.arange(len(samples))
    hops, noise = times // framing["hop_length"], np.random.default_rng(0).normal(size=len(times))
    excitation = np.where(
        periodicity[hops] >= VOICING_THRESHOLD, make_pulse_train(periods[hops]), noise
    )
    centres = (
        np.arange(len(frames.error_power)) * framing["hop_length"] + framing["frame_length"] / 2
    )
    gain = np.interp(times, centres, np.sqrt(frames.error_power))
    return sn.lpc.synthesis_filter(gain * excitation, frames.coefficients, **framing)


def benchmark_words(speech_directory):
    """Measure the intelligibility (STOI) and the CPU time of resynthesising whole sentences."""
    sentences = list(load_recordings(speech_directory / "sentences", rate=8000).values())
    duration = sum(len(samples) / rate for samples, rate in sentences)
    print_header("Resynthesis", "Mean STOI", "Lowest", "CPU s per second")

    def report_method(name, resynthesize):
        start = time.process_time()
        outputs = [resynthesize(samples, rate) for samples, rate in sentences]
        real_time_factor = (time.process_time() - start) / duration
        scores = [stoi(x, y, rate) for (x, rate), y in zip(sentences, outputs, strict=True)]
        print_row(name, f"{np.mean(scores):.3f}", f"{min(scores):.3f}", real_time_factor)

    report_method("textbook LPC vocoder", run_lpc_vocoder)
    for spec, excitation in (
        ("lpc", "pulses"),
        ("lpc", "none"),
        ("lowd", "none"),
        ("dynamic", "none"),
    ):
        report_method(
            f"`{spec}`, excitation `{excitation}`",
            lambda x, rate, spec=spec, excitation=excitation: (
                sn.resynthesize(spec, x, rate, excitation=excitation).samples
            ),
        )


if __name__ == "__main__":
    run_parts(__doc__, benchmark_sustain, benchmark_speed, benchmark_words)
