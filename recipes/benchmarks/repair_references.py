"""Reference methods for the repair benchmark: Janssen, A-SPADE, and FFmpeg's filters."""

import subprocess

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg import solve_toeplitz
from scipy.signal import fftconvolve, get_window

import speechnlp as sn


def interpolate_janssen(damaged, rate, gaps, order_ms, side_ms, iteration_count, estimator):
    """Interpolate `gaps` (n, 2) by alternating an AR fit with a least-squares solve.

    The fit uses `side_ms` of context on each side. `estimator` is "burg", or the window of the
    autocorrelation method. See Janssen, Veldhuis and Vries, "Adaptive Interpolation of
    Discrete-Time Signals That Can Be Modeled as Autoregressive Processes".
    """
    signal = damaged.copy()
    order, side_length = rate * order_ms // 1000, rate * side_ms // 1000
    for start, stop in gaps:
        frame, gap = (
            signal[start - side_length : stop + side_length],
            slice(side_length, -side_length),
        )
        for _ in range(iteration_count):
            if estimator == "burg":
                a = _fit_burg(frame, order)
            else:
                a = _fit_yule_walker(frame, order, estimator)
            b = np.correlate(a, a, "full")
            frame[gap] = 0
            column = np.pad(b[order:], (0, stop - start))[: stop - start]
            frame[gap] = -solve_toeplitz(column, fftconvolve(frame, b, "same")[gap])
    return signal


def _fit_burg(frame, order):
    framing = {"frame_length": len(frame), "hop_length": len(frame)}
    return sn.lpc_frames(frame, order=order, method="burg", **framing).coefficients[0]


def _fit_yule_walker(frame, order, window):
    spectrum = fft.rfft(frame * get_window(window, len(frame)), 2 * len(frame))
    r = fft.irfft(np.abs(spectrum) ** 2)[: order + 1]
    r[0] = r[0] * (1 + 1e-9) + 1e-30
    return np.append(1, -solve_toeplitz(r[:-1], r[1:]))


def declip_a_spade(clipped, rate, frame_ms, window, redundancy=2, overlap=4, tolerance=0.1):
    """Declip by A-SPADE: find each frame's sparsest spectrum that is consistent with the clipping.

    The unconverged frames iterate together, for vectorisation. See Kitić, Bertin and Gribonval,
    "Sparsity and Cosparsity for Audio Declipping: A Flexible Non-convex Approach".
    """
    level = np.abs(clipped).max()
    hop = rate * frame_ms // 1000 // overlap
    length = hop * overlap
    sparsity_step = max(1, rate // 16000)
    taper = get_window(window, length)
    padded = np.pad(clipped, (length, 2 * length))
    frames = sliding_window_view(padded, length)[::hop]
    restored = frames * taper
    active = np.flatnonzero((np.abs(frames) >= level).any(axis=1))
    lower = np.where(frames <= -level, -np.inf, restored)[active]
    upper = np.where(frames >= level, np.inf, restored)[active]
    spectra = fft.rfft(restored[active], redundancy * length, norm="ortho")
    dual = np.zeros_like(spectra)
    for k in range(sparsity_step, spectra.shape[1], sparsity_step):
        magnitude = np.abs(spectra + dual)
        sparse = (spectra + dual) * (magnitude >= np.partition(magnitude, -k)[:, -k, None])
        x = np.clip(fft.irfft(sparse - dual, norm="ortho")[:, :length], lower, upper)
        restored[active] = x
        spectra = fft.rfft(x, redundancy * length, norm="ortho")
        dual += spectra - sparse
        is_unconverged = np.sqrt(2) * np.linalg.norm(spectra - sparse, axis=1) > tolerance * level
        if not is_unconverged.any():
            break
        active, spectra, dual, lower, upper = (
            array[is_unconverged] for array in (active, spectra, dual, lower, upper)
        )
    total, weight = np.zeros((2, len(padded)))
    for i, frame in enumerate(restored):
        total[i * hop : i * hop + length] += frame * taper
        weight[i * hop : i * hop + length] += taper**2
    unpadded = slice(length, length + len(clipped))
    return total[unpadded] / weight[unpadded]


def run_ffmpeg(samples, rate, *options):
    """Pipe `samples` through ffmpeg with `options`, normalised to a peak of 1."""
    raw_format, peak = ["-f", "f64le", "-ar", str(rate), "-ac", "1"], np.abs(samples).max()
    command = ["ffmpeg", "-v", "error", *raw_format, "-i", "-", *options, *raw_format, "-"]
    data = (samples / peak).tobytes()
    process = subprocess.run(command, input=data, capture_output=True, check=True)
    return peak * np.frombuffer(process.stdout)[: len(samples)]


def apply_ffmpeg_filter(samples, rate, name, **settings):
    """Apply `adeclip` or `adeclick` in overlap-save mode, which preserves intact samples."""
    options = "".join(f":{key}={value}" for key, value in settings.items())
    return run_ffmpeg(samples, rate, "-af", f"{name}=m=s{options}")


def apply_mp3_round_trip(samples, rate, bitrate_kbps):
    """Encode and decode as MP3, and compensate for the codec's delay and gain."""
    delay = 1105  # samples; a piped stream has no header from which the decoder could read it
    raw_format = ["-f", "f64le", "-ar", str(rate), "-ac", "1"]
    encoder_arguments = [*raw_format, "-i", "-", "-b:a", f"{bitrate_kbps}k", "-f", "mp3", "-"]
    decoder_arguments = ["-f", "mp3", "-i", "-", *raw_format, "-"]
    data = np.pad(samples, (0, delay)).tobytes()
    for arguments in (encoder_arguments, decoder_arguments):
        command = ["ffmpeg", "-v", "error", *arguments]
        data = subprocess.run(command, input=data, capture_output=True, check=True).stdout
    decoded = np.frombuffer(data)[delay : delay + len(samples)]
    return decoded * (samples @ decoded) / (decoded @ decoded)  # the encoder attenuates its input
