"""Fine-tune the correction network on a directory of speech, and save an `online` model."""

from copy import copy
from functools import partial
from itertools import cycle
from statistics import mode

import numpy as np
import torch
from online_stage.network import sample_training_set, train_network

import speechnlp as sn
from speechnlp.audio.reading import read_recording
from speechnlp.corpus.discovery import find_audio
from speechnlp.corpus.labels import label_files
from speechnlp.corpus.statistics import t_interval
from speechnlp.evaluation.result_rows import group_by
from speechnlp.evaluation.split import EvaluationSplit
from speechnlp.report.sentences import counted, duration
from speechnlp.report.table_format import Table
from speechnlp.report.terminal import paragraph
from speechnlp.storage.models import check_model_path
from speechnlp.storage.output_directory import create_output_directory
from speechnlp.util.checks import InputError, check_integer, check_rate, prefix_errors
from speechnlp.util.progress import track_progress

# Per effort, the maximum number of audio samples to read, of examples in the training set, and of
# examples presented to the optimiser.
BUDGETS = {"normal": (18e6, 6e6, 18e6), "best": (5e6, 3e6, 9e6)}
# Tuned on 20 s to 38 minutes of LibriSpeech's training speakers, in the telephone band. More
# epochs overfit the training speakers. Speed perturbation is omitted, as it moves the band edges.
MAX_EPOCHS, LEARNING_RATE, MAX_EXAMPLES_PER_SAMPLE = 2, 4e-4, 0.8
CHUNK_SECONDS = 15  # of audio whose features are in memory at once
HELD_OUT_FRACTION, MAX_HELD_OUT = 0.2, 20  # of the speakers
HELD_OUT_BUDGET_RATIO = 0.12  # held-out samples, relative to the budget of training samples


def fine_tune_network(
    directory,
    model_path,
    budget_scale,
    effort="normal",
    rate=None,
    speaker=None,
    labels=None,
    seed=0,
):
    """Fine-tune, print the held-out gains, and save the better model to `model_path`.

    `budget_scale` multiplies BUDGETS. The keywords are the options of `train_online.py`.
    """
    check_model_path(model_path)
    rng = np.random.default_rng(check_integer("seed", seed, 0, 2**32 - 1))
    names = rng.permutation(find_audio(directory).names).tolist()
    rate = find_modal_rate(directory, names) if rate is None else check_rate(rate)
    group_type, held_out_names, training_names = split_files(directory, names, speaker, labels)
    create_output_directory(model_path.parent)
    max_samples, max_examples, max_presented = (budget_scale * count for count in BUDGETS[effort])
    samples_per_group = HELD_OUT_BUDGET_RATIO * max_samples / len(held_out_names)
    held_out = {
        group: read_signals(directory, group_names, rate, max(samples_per_group, rate))
        for group, group_names in held_out_names.items()
    }
    held_out = {group: signals for group, signals in held_out.items() if signals}
    signals = read_signals(directory, training_names, rate, max(max_samples, rate))
    if not (held_out and signals):
        raise InputError(
            f"{directory}: at least 1 training file and 1 held-out {group_type} must be usable at"
            f" rate={rate}; got {len(signals)} and {len(held_out)}"
        )
    n_samples = sum(map(len, signals))
    print_paragraph(
        f"Training on {duration(n_samples / rate)} of {counted(len(signals), 'file')} at {rate} Hz,"
        f" with {counted(len(held_out), group_type)} held out."
    )

    pretrained = sn.OnlinePredictor(effort=effort).fit(np.zeros(1), rate)
    chunk_length = CHUNK_SECONDS * rate
    chunks = [chunk for x in signals for chunk in np.array_split(x, 1 + len(x) // chunk_length)]
    n_examples = round(min(max_examples, MAX_EXAMPLES_PER_SAMPLE * n_samples))
    get_excerpt = partial(next, cycle(chunks))
    training_set = sample_training_set(get_excerpt, effort, rate, n_samples, n_examples, rng)
    torch.manual_seed(seed)
    fine_tuned, initial_weights = copy(pretrained), pretrained.weights_
    n_units, n_layers = initial_weights["first"].shape[1] // 2, 1 + len(initial_weights["later"])
    n_presented = min(max_presented, MAX_EPOCHS * n_samples)
    fine_tuned.weights_ = initial_weights | train_network(
        *training_set, n_units, n_layers, n_presented, initial_weights, LEARNING_RATE
    )

    if report_gains(group_type, held_out, rate, pretrained, fine_tuned) > 0:
        sn.save(fine_tuned, model_path, trained_on=signals)
        print_paragraph(
            f"Saved the fine-tuned weights to {model_path}. Use them with --model {model_path}"
        )
    else:
        sn.save(pretrained, model_path)
        print_paragraph(
            f"The pretrained weights are at least as good, so they were saved to {model_path}"
        )


def find_modal_rate(directory, names):
    """Return the most common effective rate among the first 20 files."""
    rates = []
    for name in names[:20]:
        try:
            rates.append(read_recording(directory / name).rate)
        except InputError as error:
            last_error = error
    if not rates:
        raise last_error
    return mode(rates)


def split_files(directory, names, speaker_pattern, label_table):
    """Return the group type ("speaker" or "file"), the held-out names by group, and the rest."""
    labelling = label_files(directory, sorted(names), label_table, speaker_pattern, ())
    group_type = "speaker"
    groups = group_by(names, lambda name: labelling.labels[name]["speaker"])
    if None in groups and len(groups) > 1:
        raise InputError(
            f"{directory / groups[None][0]}: has no speaker label; label all files or none"
        )
    if len(groups) > 1:
        print_paragraph(f"The speakers come from {labelling.speakers_from}.")
    elif len(names) > 1:
        reason = "No speakers are known (--speaker)" if None in groups else "There is one speaker"
        print_paragraph(
            f"{reason}, so files are held out. The gains may not generalise to other speakers."
        )
        group_type, groups = "file", {name: [name] for name in names}
    else:
        raise InputError(
            f"{directory}: has 1 recording, but a held-out split needs at least 2; split the file"
        )
    count = min(max(round(HELD_OUT_FRACTION * len(groups)), 2), len(groups) // 2, MAX_HELD_OUT)
    held_out = dict(sorted([*groups.items()][:count]))
    excluded = {name for group_names in held_out.values() for name in group_names}
    return group_type, held_out, [name for name in names if name not in excluded]


def read_signals(directory, names, rate, max_samples):
    """Read the usable recordings among `names` in order, up to `max_samples` in total."""
    signals, remaining = [], round(max_samples)
    for name in track_progress(names, "reading"):
        try:
            recording = read_recording(directory / name, rate=rate, require_full_band=True)
            samples = recording.samples[:remaining]
            with prefix_errors(directory / name):  # rejects a signal that cannot be scored
                EvaluationSplit.from_signal(samples, rate, "causal", None, None)
        except InputError as error:
            print_paragraph(f"Skipped {error}")
            continue
        signals.append(samples.copy())
        if (remaining := remaining - len(samples)) < rate // 2:
            break
    return signals


def report_gains(group_type, held_out, rate, pretrained, fine_tuned):
    """Print the causal gain of each held-out group, and return the mean improvement in dB."""
    rls = sn.RLSPredictor().fit(np.zeros(1), rate)
    models = {"rls (dB)": rls, "before (dB)": pretrained, "after (dB)": fine_tuned}

    def compute_mean_gain(model, signals):
        return np.mean([sn.score(model, x, rate, mode="causal").gain_db for x in signals])

    rows = [
        {group_type: group}
        | {column: compute_mean_gain(model, signals) for column, model in models.items()}
        for group, signals in track_progress(held_out.items(), "scoring")
    ]
    max_duration = duration(max(sum(map(len, signals)) for signals in held_out.values()) / rate)
    changes = np.array([row["after (dB)"] - row["before (dB)"] for row in rows])
    means = {column: np.mean([row[column] for row in rows]) for column in models}
    caption = f"The causal gain of each held-out {group_type}, on up to {max_duration} of speech."
    print(Table([*rows, {group_type: "mean"} | means], caption=caption))
    low, high = t_interval(changes)
    interval = "" if low is None else f", with a 95 % interval of {low:+.2f} to {high:+.2f}"
    print_paragraph(f"Fine-tuning changes the mean gain by {changes.mean():+.2f} dB{interval}.")
    return changes.mean()


def print_paragraph(text):
    print(paragraph(text), flush=True)
