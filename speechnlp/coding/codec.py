"""Encoding and decoding of whole recordings.

The data are a label, a header, one packet and a CRC-32; docs/coding.md describes the format.
"""

import zlib
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from math import frexp
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.writing import to_full_scale
from speechnlp.coding.adpcm import FIXED_RATE, LOSSLESS, VARIABLE_RATE
from speechnlp.coding.packets import (
    HEADER_STRUCT,
    MIN_GRID_SPACING,
    MIN_VARIABLE_RATE_BITS,
    Decoder,
    Encoder,
    check_codec_options,
    make_label,
    require_on_grid,
)
from speechnlp.coding.quality import compute_segmental_snr_db, compute_snr_db
from speechnlp.predictors.fitted_state import resolve_predictor
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import format_predictor
from speechnlp.util.checks import Array, InputError, check_rate

MIN_PEAK = 2.0**-15  # one 16-bit step; the minimum step size is too coarse for much lower peaks
# Silence compresses to almost nothing. Padding the payload to this ratio lets `decode` reject a
# short input whose header declares hours of audio.
MAX_SAMPLES_PER_BYTE = 1024
PACKET_SECONDS = 0.02
_TERMINATION_BITS = 4  # mean overhead of terminating a range-coded packet
_SHAPING_FLAG = 4  # added to the header's mode


class _Header(NamedTuple):
    """The fields of `HEADER_STRUCT`. Two of them have another meaning in lossless mode."""

    rate: int
    n_samples: int
    mode: int
    bitrate_or_spacing: float  # bit/s, or the spacing of the lossless grid
    exponent_or_origin: int  # log₂ of full scale, or the grid's origin in 24-bit steps
    checksum: int  # CRC-32 of the reconstructed samples

    def get_codec_options(self) -> dict[str, Any]:
        """Return the keyword arguments for `Encoder` and `Decoder`."""
        if self.mode == LOSSLESS:
            return {"grid": (self.exponent_or_origin * MIN_GRID_SPACING, self.bitrate_or_spacing)}
        shaping, mode = divmod(self.mode, _SHAPING_FLAG)
        if mode not in (FIXED_RATE, VARIABLE_RATE) or shaping > 1 or abs(self.exponent) > 1100:
            raise InputError(
                f"the header has an invalid mode ({self.mode}) or exponent ({self.exponent})"
            )
        return {
            "bitrate": self.bitrate_or_spacing,
            "entropy": mode == VARIABLE_RATE,
            "shaping": bool(shaping),
        }

    @property
    def exponent(self) -> int:
        """The samples are divided by 2**exponent before encoding."""
        return 0 if self.mode == LOSSLESS else self.exponent_or_origin


@dataclass(frozen=True, eq=False)
class Coded:
    """An encoded recording, as returned by `code`. The SNRs are measured by decoding `data`.

    Attributes
    ----------
    data : bytes
        The encoded recording, which `decode` accepts.
    rate : int
        Sample rate in Hz.
    original : ndarray, shape (n_samples,)
        The input samples, as floats.
    predictor : Predictor
        A copy of the predictor that encoded them.
    samples : ndarray, shape (n_samples,)
        The decoded samples, computed on first access.
    bits_per_sample : float
        Size of `data` in bits, including the header, per input sample.
    bitrate : float
        The same size in bit/s.
    snr_db : float
        Signal-to-noise ratio of `samples` in dB; 200 if they equal `original`.
    segmental_snr_db : float
        Mean SNR in dB of the 20 ms blocks within 40 dB of the loudest; 200 if `samples` equal
        `original`.

    Examples
    --------
    >>> coded = sn.code("lpc", np.sin(0.3 * np.arange(8000)) / 2, 8000, bitrate=24000)
    >>> round(coded.bits_per_sample, 1)
    3.0
    """

    data: bytes = field(repr=False)
    rate: int
    original: Array = field(repr=False)
    predictor: Predictor = field(repr=False)

    @cached_property
    def samples(self) -> Array:
        return decode(self.data, self.predictor)[0]

    @property
    def bits_per_sample(self) -> float:
        return 8 * len(self.data) / len(self.original)

    @property
    def bitrate(self) -> float:
        return self.bits_per_sample * self.rate

    @property
    def snr_db(self) -> float:
        return compute_snr_db(self.original, self.samples)

    @property
    def segmental_snr_db(self) -> float:
        return compute_segmental_snr_db(self.original, self.samples, self.rate)


def code(
    predictor: PredictorLike,
    samples: ArrayLike,
    rate: int,
    *,
    bitrate: float | None = None,
    entropy: bool = False,
    shaping: bool = False,
) -> Coded:
    """Encode a recording by backward-adaptive ADPCM.

    The predictor adapts to the reconstructed samples, so no coefficients are transmitted. The data
    are one `Encoder` packet with a label, a header and a checksum.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The predictor in the ADPCM loop. A fitted, loaded or pretrained one keeps its parameters,
        and receives samples within ±1. Any other adapts from its initial state, as in causal mode.
    samples : array_like, shape (n_samples,)
        The recording. Integers are divided by the full scale of their type, so they decode to
        floats within ±1.
    rate : int
        Sample rate in Hz.
    bitrate : float, optional
        Bit rate in bit/s: 2, 3, 4 or 5 times `rate`, or with `entropy` any value from 0.5 to 16
        times `rate`. The default is lossless coding, which requires multiples of 2⁻²³ within ±1,
        such as 16-bit or 24-bit samples.
    entropy : bool, default False
        Use variable-rate entropy coding, with a mean rate of at most `bitrate`. On a very short
        recording, the header may exceed that budget.
    shaping : bool, default False
        Use noise shaping and a postfilter, so that the speech masks the quantisation noise. This
        lowers the SNR and raises the perceptual quality.

    Returns
    -------
    Coded
        The encoded `data`, with the decoded `samples`, the bit rate and the SNR.

    Raises
    ------
    InputError
        If `bitrate` is not supported at `rate`, `entropy` or `shaping` is set without `bitrate`,
        lossless `samples` are not on the 24-bit grid, or another argument is invalid.

    Examples
    --------
    >>> samples, rate = sn.read_audio(sn.bundled("arctic_a0007.wav"), rate=8000)
    >>> sn.code("online", samples, rate, bitrate=16000).segmental_snr_db > 15
    True
    """
    model, rate = deepcopy(resolve_predictor(predictor)), check_rate(rate)
    signal = to_full_scale(samples)
    mode, _ = check_codec_options(rate, bitrate, entropy, shaping)
    if bitrate is None:
        header = _Header(rate, len(signal), mode, *_find_grid(signal), 0)
    else:
        exponent = _choose_exponent(signal)
        header = _Header(rate, len(signal), mode + _SHAPING_FLAG * shaping, bitrate, exponent, 0)
    encoder = Encoder(model, rate, **header.get_codec_options())
    payload = encoder.encode(np.ldexp(signal, -header.exponent))
    payload = payload.ljust(len(signal) // MAX_SAMPLES_PER_BYTE, b"\xff")
    header = header._replace(checksum=encoder.checksum)
    body = make_label(model) + HEADER_STRUCT.pack(*header) + payload
    return Coded(body + zlib.crc32(body).to_bytes(4), rate, signal, model)


def decode(data: bytes, predictor: PredictorLike) -> tuple[Array, int]:
    """Decode a recording that `code` encoded.

    Parameters
    ----------
    data : bytes
        The `data` attribute of the result of `code`.
    predictor : str, Predictor or scikit-learn regressor
        The predictor that was passed to `code`, with the same options and weights.

    Returns
    -------
    samples : ndarray, shape (n_samples,)
        The decoded samples, with full scale at ±1.
    rate : int
        Sample rate in Hz.

    Raises
    ------
    InputError
        If `data` are corrupted, or were encoded with another predictor, other weights or another
        version of speechnlp.

    Examples
    --------
    >>> sn.decode(sn.code("rls", [0.5, -0.25, 0.125], 8000).data, "rls")
    (array([ 0.5  , -0.25 ,  0.125]), 8000)
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"data must be bytes, not {type(data).__name__}")
    model, body = resolve_predictor(predictor), bytes(data[:-4])
    label, terminator, remainder = body.partition(b"\0")
    if (
        zlib.crc32(body) != int.from_bytes(data[-4:])
        or not terminator
        or len(remainder) < HEADER_STRUCT.size
    ):
        raise InputError("data are corrupted or are not from sn.code: invalid CRC-32 or header")
    if label + terminator != make_label(model):
        encoder_label = label.decode(errors="replace")
        decoder_label = make_label(model)[:-1].decode()
        raise InputError(
            f"the data were coded by {encoder_label!r}, and cannot be decoded by"
            f" predictor={decoder_label!r}; use the same predictor and version"
        )
    header = _Header(*HEADER_STRUCT.unpack_from(remainder))
    payload = remainder[HEADER_STRUCT.size :]
    try:
        if header.n_samples // MAX_SAMPLES_PER_BYTE > len(payload):
            raise InputError(
                f"a payload of {len(payload)} bytes cannot hold {header.n_samples} samples"
            )
        decoder = Decoder(model, header.rate, **header.get_codec_options())
        samples = decoder.decode(payload, header.n_samples)
    except InputError as error:
        raise InputError(f"data are corrupted: {error}") from None
    if decoder.checksum != header.checksum:
        raise InputError(
            f"checksum mismatch in the decoded samples: predictor {format_predictor(model)}"
            " predicts differently from the one that encoded the data"
        )
    return np.ldexp(samples, header.exponent, out=samples), header.rate


def simulate_packet_coding(
    predictor: Predictor, signal: Array, rate: int, bitrate: float, entropy: bool, shaping: bool
) -> tuple[Array, int]:
    """Return the decoded samples and the payload size in bytes, with packets of `PACKET_SECONDS`.

    With `entropy`, the overhead of terminating each packet is deducted from `bitrate`.
    """
    if entropy:
        bitrate = max(bitrate - _TERMINATION_BITS / PACKET_SECONDS, MIN_VARIABLE_RATE_BITS * rate)
    options: dict[str, Any] = {"bitrate": bitrate, "entropy": entropy, "shaping": shaping}
    encoder, decoder = Encoder(predictor, rate, **options), Decoder(predictor, rate, **options)
    exponent, packet_length = _choose_exponent(signal), round(PACKET_SECONDS * rate)
    samples, byte_count = np.ldexp(signal, -exponent), 0
    for start in range(0, len(samples), packet_length):
        chunk = samples[start : start + packet_length]
        packet = encoder.encode(chunk)
        chunk[:] = decoder.decode(packet, len(chunk))
        byte_count += len(packet)
    return np.ldexp(samples, exponent), byte_count


def _choose_exponent(signal: Array) -> int:
    """Return k such that signal / 2**k has its peak in [MIN_PEAK, 1]; 0 if `signal` already has."""
    peak = max(signal.max(), -signal.min())
    return 0 if MIN_PEAK <= peak <= 1 else frexp(peak)[1]


def _find_grid(signal: Array) -> tuple[float, int]:
    """Return the spacing, and the origin in 24-bit steps, of the coarsest grid through `signal`."""
    require_on_grid(signal, 0, MIN_GRID_SPACING)
    integers = (signal / MIN_GRID_SPACING).astype(np.int32)
    spacing = (int(np.gcd.reduce(integers - integers[0])) or 2**8) * MIN_GRID_SPACING
    return spacing, int(integers[0])
