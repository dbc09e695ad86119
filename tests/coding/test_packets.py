"""`Encoder` and `Decoder`: packetisation, channel errors, concealment and input validation."""

import gc
import tracemalloc
from contextlib import suppress
from copy import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import speechnlp as sn

FIXED_RATE, VARIABLE_RATE = {"bitrate": 16000}, {"bitrate": 12000, "entropy": True}
LOSSY_OPTIONS = [
    mode | {"shaping": shaping} for mode in (FIXED_RATE, VARIABLE_RATE) for shaping in (False, True)
]


def make_codec_pair(spec, **options):
    return sn.Encoder(spec, 8000, **options), sn.Decoder(spec, 8000, **options)


@given(
    st.sampled_from([*LOSSY_OPTIONS, {}]),
    st.sampled_from(["lpc", "online"]),
    st.lists(st.integers(0, 800)),
)
def test_decoder_output_is_independent_of_packet_boundaries(vowel, options, spec, boundaries):
    samples = np.rint(vowel * 32768) / 32768
    encoder, decoder = make_codec_pair(spec, **options)
    chunks = np.split(samples, sorted(boundaries))
    decoded = [decoder.decode(encoder.encode(chunk), len(chunk)) for chunk in chunks]
    assert np.array_equal(np.concatenate(decoded), sn.code(spec, samples, 8000, **options).samples)
    assert not decoder.damaged


@pytest.mark.parametrize("bitrate", [4000, 8000, 16000])
def test_encoder_bounds_packet_overhead_and_cumulative_rate(speech_8k, bitrate):
    options = {"bitrate": bitrate, "entropy": True}
    encoder = sn.Encoder("rls", 8000, **options)
    total_sizes = np.cumsum([len(encoder.encode(chunk)) for chunk in speech_8k.reshape(-1, 160)])
    assert total_sizes[-1] <= 1.05 * len(sn.Encoder("rls", 8000, **options).encode(speech_8k))
    assert (total_sizes <= 20 + (bitrate / 400 + 1) * np.arange(1, 201)).all()
    assert 0.9 * bitrate < sn.code("rls", speech_8k, 8000, **options).bitrate <= bitrate


def test_encoder_and_decoder_use_constant_memory(vowel):
    encoder, decoder = make_codec_pair("rls", **LOSSY_OPTIONS[-1])
    tracemalloc.start()
    allocated_bytes = []
    for _ in range(3):
        for _ in range(300):
            decoder.decode(encoder.encode(vowel), 800)
        gc.collect()
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated_bytes[2] - allocated_bytes[1] < 20_000  # 300 packets take 45,000 bytes


def test_encoder_and_decoder_copies_have_independent_state(vowel):
    encoder, decoder = make_codec_pair("rls", **FIXED_RATE)
    packet = copy(encoder).encode(vowel)
    assert encoder.encode(vowel) == packet
    assert np.array_equal(copy(decoder).decode(packet, 800), decoder.decode(packet, 800))


def test_encoder_is_lossless_up_to_full_scale_on_custom_grid():
    samples = np.array([93, -93, 0, 5]) * (1 / 93)
    encoder, decoder = make_codec_pair("rls", grid=(0, 1 / 93))
    assert np.array_equal(decoder.decode(encoder.encode(samples), 4), samples)


@pytest.mark.parametrize("spec", ["lpc", "rls", "online"])
@pytest.mark.parametrize("shaping", [False, True])
def test_decoder_detects_bit_errors_and_limits_output_level(speech_8k, spec, shaping):
    samples, rng = speech_8k / 20, np.random.default_rng(1)
    encoder, decoder = make_codec_pair(spec, shaping=shaping, **FIXED_RATE)
    decoded = []
    for chunk in samples.reshape(-1, 160):
        error_mask = np.packbits(rng.random(320) < 1e-3)
        packet = np.frombuffer(encoder.encode(chunk), np.uint8) ^ error_mask
        decoded.append(decoder.decode(packet.tobytes(), 160))
    assert decoder.damaged and samples.std() / 8 < np.std(decoded) < 2 * samples.std()
    assert np.abs(decoded).max() < 2 * np.abs(samples).max()


@given(st.binary(min_size=400, max_size=400), st.sampled_from(LOSSY_OPTIONS[:2]))
def test_decoder_output_is_within_full_scale_for_arbitrary_bytes(packet, options):
    assert np.abs(sn.Decoder("rls", 8000, **options).decode(packet, 1600)).max() <= 1


@pytest.mark.parametrize("options", [VARIABLE_RATE, {}])
def test_decoder_detects_bit_errors_in_range_coded_packets(vowel, options):
    encoder = sn.Encoder("rls", 8000, **options)
    packets = [encoder.encode(chunk) for chunk in (np.rint(vowel * 32768) / 32768).reshape(-1, 160)]
    detected_count = 0
    for bit_index in range(100):
        received, decoder = [*map(bytearray, packets)], sn.Decoder("rls", 8000, **options)
        received[2][bit_index // 8] ^= 1 << bit_index % 8
        with suppress(sn.InputError):
            for packet in received[:4]:
                decoder.decode(packet, 160)
        detected_count += decoder.damaged
    assert detected_count >= 90


@pytest.mark.parametrize("options", [FIXED_RATE, VARIABLE_RATE])
def test_decoder_conceal_extrapolates_vowel_and_fades_out(speech_8k, options):
    encoder, decoder = make_codec_pair("online", **options)
    decoded = decoder.decode(encoder.encode(speech_8k[:7000]), 7000)
    concealed, expected = decoder.conceal(8000), speech_8k[7000:7080]
    assert np.std(concealed[:80] - expected) < 0.7 * expected.std()
    assert np.abs(concealed).max() <= np.abs(decoded[-800:]).max()
    assert np.abs(concealed[-80:]).max() < 1e-6


def test_encoder_rejects_samples_beyond_full_scale_or_off_grid():
    with pytest.raises(sn.InputError, match="full scale"):
        sn.Encoder("rls", 8000, **FIXED_RATE).encode([0.5, 1.5])
    with pytest.raises(sn.InputError, match="off that grid"):
        sn.Encoder("rls", 8000).encode([2**-20])


@pytest.mark.parametrize("buffer_type", [bytes, bytearray, memoryview])
def test_encoder_rejects_raw_bytes(buffer_type):
    with pytest.raises(sn.InputError, match="frombuffer"):
        sn.Encoder("lpc", 8000, bitrate=16000).encode(buffer_type(bytes(range(100))))


def test_encoder_accepts_quiet_int32_chunk_after_full_scale_one(vowel):
    encoder = sn.Encoder("lpc", 8000, bitrate=16000)
    chunks = (np.int32(vowel * scale) for scale in (2**31, 2**10))
    assert [len(encoder.encode(chunk)) for chunk in chunks] == [200, 200]


def test_decoder_rejects_fixed_rate_packet_of_wrong_size():
    with pytest.raises(sn.InputError, match="must have 40 bytes"):
        sn.Decoder("rls", 8000, **FIXED_RATE).decode(bytes(39), 160)


def test_decoder_rejects_variable_rate_packet_after_loss():
    decoder = sn.Decoder("rls", 8000, **VARIABLE_RATE)
    decoder.conceal(160)
    with pytest.raises(sn.InputError, match="after a lost"):
        decoder.decode(bytes(30), 160)
