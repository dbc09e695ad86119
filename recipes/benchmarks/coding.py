"""Compare the ADPCM codecs with reference codecs.

Usage: coding.py SPEECH_DIRECTORY [narrow|wide|lossless|damage|speed]
"""

import io
from functools import partial

from harness import load_speech_set, measure_cpu_seconds, print_header, print_row, run_parts

# isort: split
import av
import numpy as np

import speechnlp as sn
from speechnlp.coding.quality import compute_pesq, compute_stoi

RATE, PACKET_LENGTH = 8000, 160
SCORE_COLUMNS = {
    "kbit/s": "kbit_per_second",
    "SNR": "snr_db",
    "Segmental": "segmental_snr_db",
    "STOI": "stoi",
    "PESQ": "pesq",
}
OPUS_COMPARISON = {"entropy": True, "shaping": True, "against": ["opus", "opus-voip"]}


def score_dev_set(speech_directory, predictors, **options):
    directory = speech_directory / "librispeech/dev"
    return sn.score_corpus(predictors, directory, experiment="code", **options)


def print_quality_table(speech_directory, rate, *configurations):
    """Print mean scores for each configuration: (bit rates in kbit/s, `compare_coders` options)."""
    print_header(f"{rate // 1000} kHz", *SCORE_COLUMNS, "Largest error", "PESQ less that of Opus")
    for bitrates_kbps, options in configurations:
        bitrates = [1000 * kbps for kbps in bitrates_kbps]
        result = score_dev_set(
            speech_directory, ["online"], rate=rate, bitrates=bitrates, **options
        )
        for mean in result.summary:
            label = f"`{mean['predictor']}`"
            if mean["coder"] != "standard":
                label += f", {mean['coder']}"
            if mean["shaping"]:
                label += ", shaped"
            scores = [
                f"{mean[key]:.{3 if key == 'stoi' else 2}f}" for key in SCORE_COLUMNS.values()
            ]
            max_error = max(
                row["largest_error"]
                for row in result.rows()
                if (row["predictor"], row["bitrate"]) == (mean["predictor"], mean["bitrate"])
            )
            pesq_difference = ""
            if mean["baseline"] == "opus":
                low, high = mean["pesq_margin_low"], mean["pesq_margin_high"]
                pesq_difference = f"{mean['pesq_margin']:+.3f} ({low:+.3f} to {high:+.3f})"
            print_row(label, *scores, max_error, pesq_difference)


def benchmark_narrow(speech_directory):
    """Print the quality at 8 kHz, with G.726 and Opus as references."""
    print_quality_table(
        speech_directory,
        8000,
        ([16, 32], {"against": "g726"}),
        ([16], {"shaping": True}),
        ([16], {"entropy": True}),
        ([6, 9, 12, 16], OPUS_COMPARISON),
    )


def benchmark_wide(speech_directory):
    """Print the quality at 16 kHz, with G.722 and Opus as references."""
    print_quality_table(
        speech_directory,
        16000,
        ([32], {"against": "g722"}),
        ([16], {"entropy": True}),
        ([16, 24], OPUS_COMPARISON),
    )


def benchmark_lossless(speech_directory):
    """Print the bits per sample of lossless coding, with FLAC as the reference."""
    print_header("Bits for each sample, 16 kHz", "dev")
    predictors = ["lpc", "online", "online:effort=best"]
    for mean in score_dev_set(speech_directory, predictors, bitrates=None, against="flac").summary:
        print_row(f"`{mean['predictor']}`", f"{mean['bits_per_sample']:.3f}")


def transmit_adpcm(spec, samples, corrupt, loss_mask, reset_interval=None):
    """Return `samples` after coding at 16 kbit/s over a channel with bit errors and packet loss.

    `corrupt` maps sent bytes to received bytes, and `loss_mask` marks the lost packets. The encoder
    and the decoder are reset every `reset_interval` packets.
    """
    decoded = []
    for i, chunk in enumerate(samples.reshape(-1, PACKET_LENGTH)):
        if i % (reset_interval or len(samples)) == 0:
            encoder = sn.Encoder(spec, RATE, bitrate=16000)
            decoder = sn.Decoder(spec, RATE, bitrate=16000)
        packet = corrupt(encoder.encode(chunk))
        if loss_mask[i]:
            decoded.append(decoder.conceal(PACKET_LENGTH))
        else:
            decoded.append(decoder.decode(packet, PACKET_LENGTH))
    return np.concatenate(decoded)


def transmit_g726(samples, corrupt, loss_mask):
    """As `transmit_adpcm`, for G.726. It has no concealment, so a lost packet becomes silence."""
    encoder = av.CodecContext.create("g726", "w")
    encoder.sample_rate, encoder.layout, encoder.format = RATE, "mono", "s16"
    encoder.bit_rate = 16000
    pcm = np.rint(32767 * samples).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
    frame.sample_rate = RATE
    data = b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))
    packets = np.frombuffer(corrupt(data), np.uint8)[: len(samples) // 4]
    packets = packets.reshape(len(loss_mask), -1)
    received = io.BytesIO(packets[~loss_mask].tobytes())
    with av.open(received, "r", "g726", {"code_size": "2"}) as container:
        decoded_pcm = np.concatenate([block.to_ndarray()[0] for block in container.decode()])
    decoded = np.zeros((len(loss_mask), PACKET_LENGTH))
    decoded[~loss_mask] = decoded_pcm.reshape(-1, PACKET_LENGTH) / 32767
    return decoded.ravel()


def flip_bits(rng, bit_error_rate, data):
    error_mask = np.packbits(rng.random(8 * len(data)) < bit_error_rate)
    return (np.frombuffer(data, np.uint8) ^ error_mask).tobytes()


def benchmark_damage(speech_directory):
    """Print mean PESQ, mean STOI and the maximum output-to-input peak ratio for each channel."""
    signals = [
        x[: 8 * RATE][: len(x) // PACKET_LENGTH * PACKET_LENGTH].clip(-1, 1)
        for x in load_speech_set(speech_directory, "dev", RATE)
    ]
    channels = {"Clean": (0, 0), "10⁻⁴": (1e-4, 0), "10⁻³": (1e-3, 0), "2 % lost": (0, 0.02)}
    codecs = {"`g726`": transmit_g726}
    codecs |= {f"`{spec}`": partial(transmit_adpcm, spec) for spec in ("lpc", "rls", "online")}
    codecs["`online`, restarted every 0.2 s"] = partial(transmit_adpcm, "online", reset_interval=10)
    print_header("16 kbit/s", *channels)
    for label, transmit in codecs.items():
        cells = []
        for bit_error_rate, loss_rate in channels.values():
            scores = []
            for seed, x in enumerate(signals):
                rng = np.random.default_rng(seed)
                loss_mask = rng.random(len(x) // PACKET_LENGTH) < loss_rate
                y = transmit(x, partial(flip_bits, rng, bit_error_rate), loss_mask)
                peak_ratio = np.abs(y).max() / np.abs(x).max()
                scores.append((compute_pesq(x, y, RATE), compute_stoi(x, y, RATE), peak_ratio))
            mean_pesq, mean_stoi, _ = np.mean(scores, axis=0)
            cells.append(f"{mean_pesq:.2f}, {mean_stoi:.2f}, {np.max(scores, axis=0)[2]:.1f}")
        print_row(label, *cells)


def benchmark_speed(speech_directory):
    """Print the audio duration over the CPU time of encoding plus decoding."""
    samples = load_speech_set(speech_directory, "dev", RATE)[0][: 10 * RATE]
    codecs = {
        "Fixed": {"bitrate": 16000},
        "Variable, shaped": {"bitrate": 12000, "entropy": True, "shaping": True},
    }

    def run_round_trip(spec, options, packet_length):
        encoder, decoder = sn.Encoder(spec, RATE, **options), sn.Decoder(spec, RATE, **options)
        for chunk in samples.reshape(-1, packet_length):
            decoder.decode(encoder.encode(chunk), packet_length)

    print_header(
        "Times real time", *(f"{name}, {size}" for name in codecs for size in ("whole", "20 ms"))
    )
    for spec in ("lpc", "rls", "online"):
        jobs = (
            partial(run_round_trip, spec, options, packet_length)
            for options in codecs.values()
            for packet_length in (len(samples), PACKET_LENGTH)
        )
        print_row(f"`{spec}`", *(f"{10 / measure_cpu_seconds(job):.0f}" for job in jobs))


if __name__ == "__main__":
    run_parts(
        __doc__,
        benchmark_narrow,
        benchmark_wide,
        benchmark_lossless,
        benchmark_damage,
        benchmark_speed,
    )
