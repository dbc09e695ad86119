"""A binary range coder: the carry-less coder of Mahoney's lpaq, with 16-bit probabilities.

It runs inside the compiled loop, because the decoder needs each symbol to compute the next
distribution. The constriction library takes its symbols from Python, which with `online` costs
17 µs per sample, four times the cost of the prediction.

Each `code_*` kernel in this package serves both directions. An encoder writes the symbol that is
passed in, a decoder ignores it and reads one, and both return the symbol.
"""

from typing import NamedTuple

import numpy as np

from speechnlp.jit.compiler import inlined_kernel
from speechnlp.jit.records import Record

_PROBABILITY_SCALE = 2**16  # a probability of 1 in fixed point


class Registers(Record):
    """The current 32-bit coding interval [low, high], and the position in the buffer."""

    decoding: bool
    low: int = 0
    high: int = 2**32 - 1
    code: int = 0  # the decoder's next four bytes, a value in [low, high]
    position: int = 0  # bytes shifted out; for `code_raw_bits`, bits
    probability: float = 1.0  # joint probability of the bits coded since the caller set it to 1


class RangeCoder(NamedTuple):
    """The byte buffer and the registers of a range encoder or decoder."""

    data: np.ndarray  # uint8
    registers: Registers

    def get_terminated_bytes(self) -> bytes:
        """Return the bytes shifted out, and a terminating byte unless 0xFF padding implies it."""
        output = self.data[: self.registers.position].tobytes()
        registers = self.registers
        return output if registers.high == 2**32 - 1 else output + bytes([registers.low >> 24])

    def has_valid_termination(self) -> bool:
        """Return whether a decoder's data end as an encoder with its registers would end them.

        Corrupted data seldom do.
        """
        data, position = self.data.tobytes(), self.registers.position
        return position <= len(data) and (
            self.get_terminated_bytes().rstrip(b"\xff") == data.rstrip(b"\xff")
        )


def make_range_encoder(capacity: int) -> RangeCoder:
    """Return an encoder with a buffer of `capacity` bytes."""
    return RangeCoder(np.zeros(capacity, np.uint8), Registers(decoding=False))


def make_range_decoder(data: bytes) -> RangeCoder:
    """Return a decoder for `data`. It reads 0xFF beyond the end."""
    code = int.from_bytes(data[:4].ljust(4, b"\xff"))
    return RangeCoder(np.frombuffer(data, np.uint8).copy(), Registers(decoding=True, code=code))


@inlined_kernel
def code_bit(coder: RangeCoder, bit: bool, probability: float) -> bool:
    """Encode or decode one bit, where `probability` is P(bit is true)."""
    data, registers = coder
    # Neither value of the bit may have a probability of zero.
    quantised_probability = min(
        max(int(probability * _PROBABILITY_SCALE), 1), _PROBABILITY_SCALE - 1
    )
    split = (
        registers.low
        + (registers.high - registers.low) * quantised_probability // _PROBABILITY_SCALE
    )
    if registers.decoding:
        bit = registers.code <= split
    if bit:
        registers.high = split
        registers.probability *= quantised_probability / _PROBABILITY_SCALE
    else:
        registers.probability *= 1 - quantised_probability / _PROBABILITY_SCALE
        registers.low = split + 1
    while registers.low >> 24 == registers.high >> 24:  # renormalise: the top byte is final
        if registers.decoding:
            next_byte = data[registers.position + 4] if registers.position + 4 < len(data) else 255
            registers.code = (registers.code << 8 & 0xFFFFFFFF) | int(next_byte)
        elif registers.position < len(data):
            data[registers.position] = registers.low >> 24
        registers.low = registers.low << 8 & 0xFFFFFFFF
        registers.high = (registers.high << 8 & 0xFFFFFFFF) | 255
        registers.position += 1
    return bit


@inlined_kernel
def code_raw_bits(coder: RangeCoder, value: int, bit_count: int) -> int:
    """Write or read `value` as `bit_count` bits, most significant first, without range coding."""
    data, registers = coder
    result = 0
    for shift in range(bit_count - 1, -1, -1):
        byte_index, bit_index = registers.position >> 3, 7 - (registers.position & 7)
        if byte_index < len(data):
            if not registers.decoding:
                data[byte_index] |= (value >> shift & 1) << bit_index
            result = 2 * result + (data[byte_index] >> bit_index & 1)
        registers.position += 1
    return result
