"""`speechnlp demo`: one story, from the thesis's figure to a repair, on the bundled speech."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from speechnlp.audio.reading import DEFAULT_MAX_RATE, bundled, read_recording
from speechnlp.audio.writing import quantise
from speechnlp.coding.quality import compute_snr_db
from speechnlp.evaluation.baselines import MATCHED_BASELINE_PREFIX
from speechnlp.evaluation.labelled_predictor import label_predictors
from speechnlp.evaluation.result_rows import Row
from speechnlp.evaluation.split import TRAINING_FRACTION
from speechnlp.experiments import code, gain, iterate, noise, predict, repair
from speechnlp.experiments.common import thesis
from speechnlp.experiments.common.method import GAIN, PREDICTING
from speechnlp.experiments.common.source import from_file
from speechnlp.plot.style import GREY, get_colour
from speechnlp.report.figures import bars, new_figure, title
from speechnlp.report.result import Result
from speechnlp.report.section import Picture
from speechnlp.report.sentences import baseline_name, duration, trust
from speechnlp.report.table_format import Table
from speechnlp.report.tables import by_baseline
from speechnlp.util.defaults import (
    BATCH_PREDICTORS,
    CAUSAL_PREDICTORS,
    CODING_PREDICTORS,
    TELEPHONE_RATE,
)
from speechnlp.util.progress import track_progress

PUBLISHED_MARGIN_DB = 4.55
N_STEPS = 8
CLIPPED_TO, DROPOUT_SECONDS, DROPOUTS_AT, N_CLICKS = 0.35, 0.01, (0.55, 1.25, 2.05), 12
_KINDS = {
    "lpc": "linear, by frames",
    "rls": "linear, adaptive",
    "lowd": "RBF network",
    "dynamic": "RBF network",
    "online": "linear and RBF",
}


def sections(seed: int) -> list[Result]:
    """Return the overall answer, and then the steps that lead to it."""
    steps = list(track_progress(_steps(seed), "demo", N_STEPS))
    return [_overview({step.name: step for step in steps}), *steps]


def _steps(seed: int) -> Iterator[Result]:
    """Yield the story's steps, one after the other."""

    def step(
        experiment: Callable[..., Result],
        name: str,
        predictors: Sequence[str],
        max_rate: int = DEFAULT_MAX_RATE,
        **options: Any,
    ) -> Result:
        audio = read_recording(bundled(name), max_rate=max_rate)
        published = predictors == thesis.PREDICTORS
        samples = quantise(audio.samples, thesis.BITS) if published else audio.samples
        shared = {
            "random_state": seed,
            "scale_range": thesis.whole_range(samples) if published else None,
        }
        candidates = [each.with_default_options(**shared) for each in label_predictors(predictors)]
        result = experiment(candidates, samples, audio.rate, **options)
        bits = thesis.BITS if published else None
        return from_file(result, audio, name, seed=seed, thesis=published, bits=bits)

    word, male, female = "one.wav", "arctic_a0007.wav", "arctic_a0009.wav"
    repeat = partial(step, gain.gain_by_order, word, thesis.PREDICTORS, thesis.RATE)
    run = repeat(orders=[thesis.ORDER], mode="in-sample")
    yield from (_thesis(run), _flattery(repeat(orders=[thesis.ORDER])))
    yield replace(
        step(gain.gain_by_order, word, BATCH_PREDICTORS, thesis.RATE, **run.facts["segment"]),
        title="What holds on unseen samples of the same word?",
        intro="Our own trainers are built to generalise. Here they are tried at each order.",
    )
    yield replace(
        step(noise.gain_in_noise, male, BATCH_PREDICTORS, mode="held-out", seed=seed),
        intro=noise.CONDITIONS,
    )
    yield replace(
        step(predict.compare, female, CAUSAL_PREDICTORS, TELEPHONE_RATE, mode="causal", split=True),
        title="What holds on a whole sentence?",
        intro="Now every predictor follows a whole sentence, and may learn from its past alone.",
    )
    for run in (
        step(iterate.free_runs, female, BATCH_PREDICTORS, seed=seed),
        step(code.compare_coders, female, CODING_PREDICTORS, TELEPHONE_RATE),
    ):
        yield replace(run, intro=run.intro.removeprefix(PREDICTING))
    yield _restoration(female, seed)


def _restoration(name: str, seed: int) -> Result:
    """Damage a sentence, repair it, and compare the repair with what was really there."""
    audio, random = read_recording(bundled(name)), np.random.default_rng(seed)
    speech, rate = audio.samples, audio.rate
    level = CLIPPED_TO * np.abs(speech).max()
    damaged = np.clip(speech, -level, level)
    for start in random.integers(rate // 10, len(speech) - rate // 10, N_CLICKS):
        damaged[start : start + 6] += level * random.normal(size=6)
    for start in DROPOUTS_AT:
        damaged[round(start * rate) : round((start + DROPOUT_SECONDS) * rate)] = 0
    linear, run = (repair.repair(damaged, rate, predictor=name) for name in ("lpc", "online"))
    sounds = {
        "damaged": damaged,
        "repaired with lpc": linear.samples,
        "repaired with online": run.samples,
    }
    rows = [{"sound": key, "sdr_db": compute_snr_db(speech, each)} for key, each in sounds.items()]
    before, by_linear, after = (row["sdr_db"] for row in rows)
    intro = (
        f"{run.intro} We clip the sentence at {100 * CLIPPED_TO:.0f} % of its peak, add {N_CLICKS}"
        f" clicks, and cut out {duration(DROPOUT_SECONDS)} at {len(DROPOUTS_AT)} places."
    )
    answer = [
        f"Repair raises the signal-to-distortion ratio from {before:.1f} to {after:.1f} dB; with"
        f" the linear “lpc” in place of “online”, it reaches {by_linear:.1f} dB.",
        run.answer[0],
        "This rests on one recording, so other speech may differ.",
    ]
    tables = [Table(rows, caption="Each sound, against the undamaged sentence."), *run.tables]
    source = f"The recording is {name}. {run.source}"
    return replace(run, intro=intro, answer=answer, tables=tables, source=source)


def _overview(steps: Mapping[str, Result]) -> Result:
    """Return the answer to the whole page, with the gains on the sentence as its figure."""
    rows = {row["predictor"]: row for row in steps["predict"].results}
    split = steps["predict"].facts["gain_split"]
    seen, unseen = (_network(steps["flattery"], mode) for mode in ("in-sample", "held-out"))
    intro = (
        f"{PREDICTING} {GAIN} Linear prediction guesses by a weighted sum; LPC, covariance LPC and"
        " “rls” are three ways to find the weights. Jones Chui's thesis of 1992, “Function"
        " Approximation in High-Dimensional Spaces Using Lower-Dimensional Gaussian RBF Networks”,"
        " found that a network of bell-shaped radial basis functions (RBF) guesses better. This"
        " page repeats that test, and goes on from it."
    )
    answer = [
        f"On a whole sentence, our predictor “online” {_against(rows['online'], '“rls”')}; networks"
        f" add {split['rbf_db'] + split['rbf_stage_db']:.1f} dB of that, and linear methods the"
        " rest.",
        f"The thesis's network {_against(seen, 'LPC')} on its training samples, and"
        f" {_against(unseen, 'covariance LPC')} on unseen ones.",
        "Each result rests on one short recording, so other speech may differ.",
    ]

    def picture() -> Iterator[Picture]:
        figure, ((panel,),) = new_figure(height=2.2)
        gains = {f"{label}: {kind}": rows[label]["gain_db"] for label, kind in _KINDS.items()}
        bars(panel, gains, [*map(get_colour, _KINDS)], "Gain (dB)")
        caption = (
            "The gain on the sentence of step 5. The last three can all look back by a pitch"
            " period, which linear methods can exploit too."
        )
        yield Picture("overview", caption, figure)

    question = "Does a network predict speech better than linear prediction?"
    return Result("overview", question, intro, answer, [], [], picture, facts={"settings": {}})


def _thesis(run: Result) -> Result:
    """Return the in-sample gain of the thesis's network, beside the published one."""
    network = _network(run, "in-sample")
    intro = (
        "Chui trained his network on 100 ms of the word “one”, and scored it on those very"
        " samples. We do the same with his algorithm, on another recording of that word."
    )
    answer = [
        f"On its training samples, the thesis's network {_against(network)}.",
        f"The thesis reports {PUBLISHED_MARGIN_DB} dB, on a recording that is not available.",
        trust(network, duration(network["end"] - network["start"])),
    ]
    rows = [row for row in run.rows() if row["mode"] == "in-sample" and row["role"] == "predictor"]
    return _retold(
        run, "thesis", "Can the thesis's result be repeated?", intro, answer, rows, tuple
    )


def _flattery(run: Result) -> Result:
    """Return what is left of that gain beside a large linear fit, and on unseen samples."""
    seen, unseen = _network(run, "in-sample"), _network(run, "held-out")
    count = round((seen["end"] - seen["start"]) * seen["rate"])
    intro = (
        f"The network fits {count} samples with {seen['n_parameters']} parameters, so it can learn"
        " them by heart. A fair test fits it to the first 70 %, and scores the rest."
    )
    answer = [
        f"On samples that it has not seen, the thesis's network {_against(unseen)}.",
        f"On its training samples it gains {seen['gain_db']:.1f} dB, where a large linear fit gains"
        f" {seen['linear_fit_gain_db']:.1f} dB.",
        trust(unseen, duration((1 - TRAINING_FRACTION) * count / seen["rate"])),
    ]

    def picture() -> Iterator[Picture]:
        figure, axes = new_figure(2, height=3.2, sharex=True, height_ratios=[3, 2])
        for panel, row in zip(axes.flat, (seen, unseen), strict=True):
            gains = {
                baseline_name(row["baseline"]): row["baseline_gain_db"],
                "network": row["gain_db"],
            }
            gains |= {"large linear fit": row["linear_fit_gain_db"]} if row is seen else {}
            bars(panel, gains, [get_colour("lpc"), get_colour("lowd"), GREY], "Gain (dB)")
            title(panel, row["mode"])
        axes[0, 0].set_xlabel("")
        caption = "The gains on the training samples (in-sample), and on unseen ones (held-out)."
        yield Picture("flattery", caption, figure)

    rows = [
        unseen,
        seen,
        *(r for r in run.rows() if r["predictor"] == MATCHED_BASELINE_PREFIX + seen["predictor"]),
    ]
    return _retold(run, "flattery", "Why does that figure flatter?", intro, answer, rows, picture)


def _against(row: Row, linear: str = "") -> str:
    linear = linear or baseline_name(row["baseline"], row["baseline_order"])
    verb = "beats" if row["margin_db"] > 0 else "loses to"
    return f"{verb} {linear} by {abs(row['margin_db']):.1f} dB"


def _retold(
    run: Result, name: str, title: str, intro: str, answer: list[str], rows: list, attachments: Any
) -> Result:
    tables = by_baseline(
        rows, ("predictor", "mode", "order", "n_parameters", "gain_db", "margin_db")
    )
    told: dict[str, Any] = {
        "name": name,
        "title": title,
        "intro": intro,
        "answer": answer,
        "tables": tables,
    }
    return replace(run, **told, results=rows, attachments=attachments, details=[], notes=[])


def _network(run: Result, mode: str) -> Row:
    wanted = thesis.PREDICTORS[1], mode
    return next(row for row in run.results if (row["predictor"], row["mode"]) == wanted)
