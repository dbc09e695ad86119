"""The streaming encoder and decoder, which process a signal packet by packet."""

import struct
import zlib
from copy import copy, deepcopy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from speechnlp.audio.writing import check_word_length, scale_integers
from speechnlp.coding.adpcm import FIXED_RATE, LOSSLESS, VARIABLE_RATE, init_loop_state, run_loop
from speechnlp.coding.range_coder import RangeCoder, make_range_decoder, make_range_encoder
from speechnlp.predictors.causal import start_fitted_stream, start_stream
from speechnlp.predictors.fitted_state import is_fitted, resolve_predictor
from speechnlp.predictors.linear import AllPolePredictor
from speechnlp.predictors.protocol import Predictor, PredictorLike
from speechnlp.predictors.registry import format_predictor, get_base_name
from speechnlp.util.checks import (
    MAX_SAMPLES,
    Array,
    InputError,
    check_flag,
    check_integer,
    check_number,
    check_rate,
    prefix_errors,
    to_array,
)
from speechnlp.util.version import __version__

FIXED_RATE_BITS = (2, 3, 4, 5)  # supported bits per sample
MIN_VARIABLE_RATE_BITS, MAX_VARIABLE_RATE_BITS = 0.5, 16
MIN_GRID_SPACING = 2.0**-23  # that of 24-bit samples
# Limit for an adaptive predictor without `stream()`, which reprocesses its whole past per sample.
MAX_NON_INCREMENTAL_SAMPLES = 2**15
# The header that `code` writes after the label. Rate control deducts it from the bit budget.
HEADER_STRUCT = struct.Struct("<IIBdiI")
# Allowance for the label's version and the final CRC. A constant, because it affects the step size.
_VERSION_AND_CRC_BYTES = 12


class _CodecBase:
    """The constructor and the ADPCM loop of `Encoder` and `Decoder`."""

    def __init__(
        self,
        predictor: PredictorLike,
        rate: int,
        *,
        bitrate: float | None = None,
        entropy: bool = False,
        shaping: bool = False,
        grid: tuple[float, float] = (0.0, 2.0**-15),
    ) -> None:
        model, self.rate = resolve_predictor(predictor), check_rate(rate)
        self._mode, self._bits_per_sample = check_codec_options(
            self.rate, bitrate, entropy, shaping
        )
        if np.shape(grid) != (2,):
            raise InputError(f"grid must be (origin, spacing), not {grid!r}")
        origin, spacing = grid
        check_number("the grid's origin", origin, -1, 1)
        check_number("the grid's spacing", spacing, MIN_GRID_SPACING, 2)
        self._predictor_name = format_predictor(model)
        if isinstance(model, AllPolePredictor):
            model = copy(model)
            model.offset_ = 0.0  # the DC offset of the training audio may be in other units
        with prefix_errors(self._predictor_name):
            self._stream = start_stream(model, self.rate)
        header_bytes = (
            len(_identify_model(model).encode()) + _VERSION_AND_CRC_BYTES + HEADER_STRUCT.size
        )
        self._loop = init_loop_state(
            self._mode, self._bits_per_sample, shaping, grid, self.rate, header_bytes
        )
        self.checksum = 0  # running CRC-32 of the reconstructed samples

    def __copy__(self) -> Self:
        return deepcopy(self)  # a shallow copy would share the predictor's state

    def _code_samples(self, coder: RangeCoder, samples: Array) -> Array:
        """Run the loop, update `checksum`, and return `samples`, overwritten with the output."""
        with prefix_errors(self._predictor_name):
            total_count = self._loop.stats.sample_count + len(samples)
            if not self._stream.is_incremental and total_count > MAX_NON_INCREMENTAL_SAMPLES:
                raise InputError(
                    "an adaptive predictor needs a stream() method to code more than"
                    f" {MAX_NON_INCREMENTAL_SAMPLES} samples; got {total_count}"
                )
            reconstructed = run_loop(self._loop, coder, self._stream, samples, self._predictor_name)
        reconstructed += 0.0  # normalises −0.0, whose bytes would change the checksum
        self.checksum = zlib.crc32(reconstructed.astype("<f8", copy=False).data, self.checksum)
        return samples

    def _get_fixed_packet_size(self, n_samples: int) -> int:
        """Return the size in bytes of a fixed-rate packet of `n_samples`."""
        return -(-round(self._bits_per_sample) * n_samples // 8)


class Encoder(_CodecBase):
    """Streaming ADPCM encoder, with no look-ahead and constant memory use.

    The decoded samples do not depend on how the signal is split into chunks.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The predictor in the ADPCM loop; it is copied. A fitted, loaded or pretrained one keeps
        its parameters, and any other adapts from its initial state.
    rate : int
        Sample rate in Hz.
    bitrate : float, optional
        Bit rate in bit/s: 2, 3, 4 or 5 times `rate`, or with `entropy` any value from 0.5 to 16
        times `rate`. The default is lossless coding.
    entropy : bool, default False
        Use variable-rate entropy coding, with `bitrate` as the upper bound of the mean rate.
    shaping : bool, default False
        Use noise shaping in the encoder and a postfilter in the decoder.
    grid : (float, float), default (0, 2**-15)
        Origin and spacing of the sample values in lossless coding: every sample must equal
        origin + k·spacing for an integer k. The default is for 16-bit samples; use (0, 2**-23)
        for 24-bit samples.

    Raises
    ------
    InputError
        If `bitrate` is not supported at `rate`, `entropy` or `shaping` is set without `bitrate`,
        or `predictor`, `rate` or `grid` is invalid.

    Examples
    --------
    >>> encoder = sn.Encoder("rls", 8000, bitrate=16000)
    >>> len(encoder.encode(np.sin(0.3 * np.arange(160)) / 2))
    40
    """

    _verified_dtype = ""  # a dtype whose word length an earlier chunk has established

    def encode(self, chunk: ArrayLike) -> bytes:
        """Encode the next samples as one packet.

        Parameters
        ----------
        chunk : array_like, shape (n_samples,)
            Floats within ±1, or integers, which are divided by the full scale of their type.

        Returns
        -------
        bytes
            The packet. It has no header and no checksum, so `Decoder.decode` needs `n_samples`.

        Raises
        ------
        InputError
            If `chunk` is raw bytes, is not finite, exceeds full scale, or in lossless coding has
            a sample that is not on `grid`.
        """
        if not (array := np.atleast_1d(to_array(chunk))).size:
            return b""
        if array.dtype.str != self._verified_dtype:  # a quiet chunk alone would be ambiguous
            check_word_length(array)
        samples, codec = scale_integers(array), self._loop.codec
        if np.abs(samples).max() > 2**-8:  # exceeds every unshifted 24-bit value
            self._verified_dtype = array.dtype.str
        if (peak := max(samples.max(), -samples.min())) > 1:
            raise InputError(f"chunk must be within full scale, ±1; got a peak of {peak:g}")
        if self._mode == LOSSLESS:
            require_on_grid(samples, codec.grid_origin, codec.grid_spacing)
        # A sample takes at most 50 binary decisions of at most 17 bits each. The operating system
        # does not allocate the pages that stay unused.
        capacity = (
            self._get_fixed_packet_size(len(samples))
            if self._mode == FIXED_RATE
            else 128 * len(samples) + 8
        )
        coder = make_range_encoder(capacity)
        self._code_samples(coder, samples.copy())
        return coder.data.tobytes() if self._mode == FIXED_RATE else coder.get_terminated_bytes()


class Decoder(_CodecBase):
    """Streaming decoder for the packets of an `Encoder` that has the same arguments.

    Parameters
    ----------
    predictor : str, Predictor or scikit-learn regressor
        The encoder's predictor, with the same options and weights; it is copied.
    rate : int
        Sample rate in Hz.
    bitrate : float, optional
        The encoder's bit rate in bit/s. The default is lossless coding.
    entropy : bool, default False
        Whether the encoder uses variable-rate entropy coding.
    shaping : bool, default False
        Whether the encoder uses noise shaping. The decoder then applies a postfilter.
    grid : (float, float), default (0, 2**-15)
        The encoder's origin and spacing of the sample values in lossless coding.

    Raises
    ------
    InputError
        For the arguments that `Encoder` rejects.

    Examples
    --------
    >>> tone = np.sin(0.3 * np.arange(800)) / 2
    >>> encoder = sn.Encoder("rls", 8000, bitrate=32000)
    >>> decoder = sn.Decoder("rls", 8000, bitrate=32000)
    >>> decoded = [decoder.decode(encoder.encode(chunk), 160) for chunk in tone.reshape(5, 160)]
    >>> bool(np.abs(decoded[-1] - tone[-160:]).max() < 0.02)
    True
    """

    @property
    def damaged(self) -> bool:
        """Whether a packet has been concealed, or a channel error has been detected."""
        return bool(self._loop.fixed_rate.adapter.desynchronised)

    def decode(self, packet: bytes, n_samples: int) -> Array:
        """Decode the next packet.

        Parameters
        ----------
        packet : bytes
            A packet from `Encoder.encode`. At a fixed rate it may contain bit errors; once one is
            detected, `damaged` is true and the output level is limited.
        n_samples : int
            Number of samples in the packet.

        Returns
        -------
        ndarray, shape (n_samples,)
            The decoded samples, with full scale at ±1.

        Raises
        ------
        InputError
            If the size of a fixed-rate packet does not match `n_samples`. In variable-rate and
            lossless coding, if the packet is detected as corrupted or `damaged` is already true.
        """
        check_integer("n_samples", n_samples, 0, MAX_SAMPLES)
        if not isinstance(packet, bytes | bytearray | memoryview):
            raise InputError(f"packet must be bytes, not {type(packet).__name__}")
        data = bytes(packet)
        expected_size = self._get_fixed_packet_size(n_samples)
        if self._mode == FIXED_RATE and len(data) != expected_size:
            raise InputError(
                f"packet must have {expected_size} bytes for n_samples={n_samples}; got"
                f" {len(data)}; check n_samples, or call conceal() for this packet"
            )
        if self._mode != FIXED_RATE and self.damaged:
            raise InputError(
                "only a fixed-rate Decoder can continue after a lost or corrupted packet; create a"
                " new Encoder and Decoder"
            )
        coder = make_range_decoder(data)
        samples = self._code_samples(coder, np.zeros(n_samples))
        if self._mode != FIXED_RATE and not coder.has_valid_termination():  # samples are loud noise
            self._loop.fixed_rate.adapter.desynchronised = True
            raise InputError(
                f"packet is corrupted, or was not encoded with n_samples={n_samples} and this"
                " Decoder's predictor and options"
            )
        return samples

    def conceal(self, n_samples: int) -> Array:
        """Conceal a lost packet by running the predictor on its own output, and set `damaged`.

        Parameters
        ----------
        n_samples : int
            Number of samples in the lost packet.

        Returns
        -------
        ndarray, shape (n_samples,)
            The extrapolation. It is limited to the recent peak, and fades out with a time
            constant of 40 ms.

        Raises
        ------
        InputError
            If `n_samples` is not a non-negative integer, or is too large.
        """
        samples = np.zeros(check_integer("n_samples", n_samples, 0, MAX_SAMPLES))
        codec = self._loop.codec
        self._loop.fixed_rate.adapter.desynchronised |= n_samples > 0
        codec.concealing = True
        try:
            return self._code_samples(make_range_decoder(b""), samples)
        finally:
            codec.concealing = False


def check_lossy_options(entropy: bool, shaping: bool, *, lossless: bool) -> None:
    """Raise `InputError` if `entropy` or `shaping` is not a bool, or is set with `lossless`."""
    for name, value in {"entropy": entropy, "shaping": shaping}.items():
        if check_flag(name, value) and lossless:
            raise InputError(f"{name}=True needs a bitrate; got None (lossless)")


def check_codec_options(
    rate: int, bitrate: float | None, entropy: bool, shaping: bool
) -> tuple[int, float]:
    """Validate the options, and return the coding mode and the bits per sample (0 if lossless)."""
    check_lossy_options(entropy, shaping, lossless=bitrate is None)
    if bitrate is None:
        return LOSSLESS, 0.0
    bits_per_sample = check_number("bitrate", bitrate, 0, exclude_low=True) / rate
    if entropy and not MIN_VARIABLE_RATE_BITS <= bits_per_sample <= MAX_VARIABLE_RATE_BITS:
        raise InputError(
            f"with entropy=True at {rate} Hz, bitrate must lie from"
            f" {rate * MIN_VARIABLE_RATE_BITS:g} to"
            f" {rate * MAX_VARIABLE_RATE_BITS:g} bit/s, not {bitrate:.0f} bit/s"
        )
    if not entropy and not any(abs(bits_per_sample - bits) < 1e-9 for bits in FIXED_RATE_BITS):
        choices = ", ".join(str(rate * bits) for bits in FIXED_RATE_BITS)
        raise InputError(
            f"with entropy=False at {rate} Hz, bitrate must be one of {choices} bit/s, not"
            f" {bitrate:.0f} bit/s ({bitrate / 1000:g} kbit/s)"
        )
    return VARIABLE_RATE if entropy else FIXED_RATE, bits_per_sample


def require_on_grid(samples: Array, origin: float, spacing: float) -> None:
    """Raise `InputError` unless each sample is within ±1 and is origin + k·spacing, k integer."""
    off_grid = origin + np.rint((samples - origin) / spacing) * spacing != samples
    if (off_grid := off_grid | (np.abs(samples) > 1)).any():
        word_length = round(1 - np.log2(spacing))
        hint = (
            "use PCM audio at its original rate"
            if word_length == 24
            else "for 24-bit samples, pass grid=(0, 2**-23)"
        )
        index = off_grid.argmax()
        raise InputError(
            f"lossless coding needs samples on the {word_length}-bit grid within ±1, but sample"
            f" {index} ({samples[index]}) is off that grid; {hint}"
        )


def make_label(model: Predictor) -> bytes:
    """Return the NUL-terminated predictor identifier and version that start the data of `code`."""
    return f"{_identify_model(model)} {__version__}\0".encode()


def _identify_model(model: Predictor) -> str:
    """Return the name and options of `model`, or if it is fitted, "name#CRC".

    Weights are not accessible in general, so the CRC-32 covers the predictions of a test signal.
    """
    if not is_fitted(model):
        return format_predictor(model)
    t = np.arange(model.context + 1024)  # a sawtooth plus pseudo-random noise, in exact arithmetic
    test_signal = (t % 64 - 32) / 256 + (t**3 % 1009 - 504) / 2**16
    prediction = start_fitted_stream(deepcopy(model)).predict(test_signal)
    name = get_base_name(model)  # without options, of which a loaded model lists more
    return f"{name}#{zlib.crc32(prediction.astype('<f4').tobytes()):08x}"
