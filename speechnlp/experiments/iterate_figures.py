"""The figures of `speechnlp iterate`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from speechnlp import plot
from speechnlp.evaluation.result_rows import Row
from speechnlp.plot.style import ORIGINAL_LABEL, format_legend_label, get_colour, get_line_style
from speechnlp.report.figures import legend, new_figure, shared_labels, title
from speechnlp.report.section import Picture
from speechnlp.report.sentences import listing
from speechnlp.synthesis.stability import TAIL_SECONDS
from speechnlp.util.checks import Array

AS_CONFIGURED = ", as configured"  # ends the label of a network before the search


@dataclass(frozen=True)
class RunFigures:
    """The figures of one segment and its runs."""

    name: str
    what: str
    signals: dict[str, Array]
    verdicts: dict[str, str]
    rate: int

    def note(self, label: str) -> str:
        return f": {self.verdicts[label]}" if label in self.verdicts else ""

    def waveforms(self, with_ends: bool) -> Picture:
        count, rate, source = len(self.signals), self.rate, self.signals[ORIGINAL_LABEL]
        figure, axes = new_figure(count, 1 + with_ends, height=0.6 + count, sharey=True)
        for panels, (label, samples) in zip(axes, self.signals.items(), strict=True):
            starts = 0, max(0, len(samples) - round(0.03 * rate))
            for ax, start in zip(panels, starts, strict=False):
                plot.waveform(
                    samples[start:], rate, start=start / rate, ax=ax, color=get_colour(label)
                )
            title(panels[0], label, self.note(label))
        axes[0, 0].set_ylim(source.min() - np.ptp(source) / 4, source.max() + np.ptp(source) / 4)
        shared_labels(figure, axes)
        ends = "; on the right, their last 30 ms" * with_ends
        caption = f"The waveforms of {self.what} and its runs{ends}."
        return Picture(f"{self.name}.waveforms", caption, figure)

    def spectrograms(self) -> Picture:
        count, peak = len(self.signals), np.ptp(self.signals[ORIGINAL_LABEL]) / 2
        figure, axes = new_figure(count, height=0.6 + 1.1 * count, sharey=True)
        for panel, (label, samples) in zip(axes.flat, self.signals.items(), strict=True):
            plot.spectrogram(samples, self.rate, peak=peak, ax=panel)
            title(panel, label, self.note(label))
        shared_labels(figure, axes)
        caption = f"Spectrograms of {self.what} and its runs, on one scale of loudness."
        return Picture(f"{self.name}.spectrograms", caption, figure)

    def portraits(self) -> Picture:
        """A run that diverged was cut off, so its end shows nothing."""
        labels = [label for label in self.signals if self.verdicts.get(label) != "diverged"]
        shape, tail = (-(-len(labels) // 2), min(2, len(labels))), round(TAIL_SECONDS * self.rate)
        figure, axes = new_figure(*shape, height=0.5 + 1.8 * shape[0], sharex=True, sharey=True)
        for ax, label in zip(axes.flat, labels, strict=False):
            plot.phase_portrait(
                self.signals[label][-tail:], self.rate, ax=ax, color=get_colour(label)
            )
            title(ax, label)
        shared_labels(figure, axes)
        for ax in axes.flat[len(labels) :]:
            ax.set_visible(False)
        caption = (
            f"Each sample against an earlier one, for {self.what} and the last 100 ms of each run."
            " A steady vowel is a loop."
        )
        verdicts = self.verdicts.values()
        caption += " A run that decayed shrinks towards a dot." * ("decayed" in verdicts)
        caption += " Runs that diverged are left out." * ("diverged" in verdicts)
        return Picture(f"{self.name}.phase", caption, figure)


def plot_horizons(
    horizons: Sequence[Row], segment: str, asked: Sequence[str], rate: int
) -> Picture:
    """Return the gain against horizon, and say which of those `asked` for have none."""
    figure, ((panel,),) = new_figure(height=3.8)
    labels = [horizon["predictor"] for horizon in horizons]
    for label, horizon in zip(labels, horizons, strict=True):
        look = get_line_style(label.removesuffix(AS_CONFIGURED)) | {
            "marker": "",
            "label": format_legend_label(label),
        }
        if label + AS_CONFIGURED in labels:
            look |= {"label": f"{format_legend_label(label)}, searched"}
        elif label.endswith(AS_CONFIGURED):
            look |= {"linestyle": ":"}
        panel.plot(
            1000 * np.arange(1, len(horizon["gain_db"]) + 1) / rate, horizon["gain_db"], **look
        )
    panel.set(xlabel="Horizon (ms)", ylabel="Gain (dB)")
    panel.set_ylim(bottom=max(-10, panel.get_ylim()[0]))
    legend(figure)
    modes = listing(list(dict.fromkeys(horizon["mode"] for horizon in horizons)))
    caption = (
        f"The {modes} gain when predicting further ahead on the {segment} segment: how much weaker"
        " the error is than the signal. Covariance LPC reads as far back as the widest model, which"
        " may let it copy the last pitch period."
    )
    if any(label.endswith(AS_CONFIGURED) for label in labels):
        caption += (
            " A searched network has the settings that give the best free run on the training part."
            " It is trained on noisy copies for stability, which costs accuracy, so LPC can be far"
            " ahead. The dotted lines are the networks as configured, trained for one step ahead."
        )
    if missing := [label for label in asked if label not in labels]:
        caption += f" Left out, as saved or too wide to be fitted here: {listing(missing)}."
    return Picture("gain_vs_horizon", caption, figure)
