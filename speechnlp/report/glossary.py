"""What a page says of each predictor, column and mode, at the first table that has it."""

from dataclasses import replace

from speechnlp.evaluation.baselines import (
    COVARIANCE_LPC_SPEC,
    MATCHED_BASELINE_PREFIX,
    PITCH_LPC_SPEC,
    TRAINED_LPC_LABEL,
)
from speechnlp.report.table_format import MAX_COLUMNS, Table, format_heading

MOST_ROWS = 20  # of a table that says what its predictors are in a column

# fmt: off
# By a row's label, or by its start where options or a name follow. The longest that fits is taken.
_PREDICTORS = {
    "lpc": "Linear predictive coding (LPC): a weighted sum of past samples, fitted to a short frame.",
    COVARIANCE_LPC_SPEC: "Covariance LPC: a weighted sum of past samples, fitted by least squares with no tapering window.",
    PITCH_LPC_SPEC: "LPC that also reads the last pitch period.",
    f"{COVARIANCE_LPC_SPEC},pitch=true": "Covariance LPC that also reads the last pitch period.",
    "lpc with pulses": "The same filter, driven by a pulse for each pitch period, as in a vocoder.",
    TRAINED_LPC_LABEL: "Covariance LPC, fitted to the audio that the saved model was trained on.",
    MATCHED_BASELINE_PREFIX: "A linear fit with that predictor's other advantages, such as its size.",
    "rls": "Recursive least squares: a linear predictor that updates its weights at every sample.",
    "lowd": "A radial basis function (RBF) network: a sum of bell-shaped units, which each read a few inputs.",
    "lowd:trainer=lms": "The RBF network of Chui's thesis, a sum of bell-shaped units, with its own algorithm.",
    "dynamic": "An RBF network whose bell-shaped units read all inputs, and come and go as it learns.",
    "dynamic:trainer=gd": "The dynamic network with the paper's own algorithm, gradient descent.",
    "online": "Many adaptive linear predictors, helped by a memory and a trained network of RBF units.",
    "online:stages=short-term": "Many adaptive linear predictors of the last few samples.",
    "online:stages=pitch": "Many adaptive linear predictors, which read the last pitch period too.",
    "online:stages=memory": "Many adaptive linear predictors, helped by a memory of RBF units.",
    "g726": "G.726, the telephone standard that predicts each sample too, with no look-ahead.",
    "g722": "G.722, the wideband telephone standard, which predicts two bands.",
    "opus": "Opus, the internet's standard codec, in its audio application. It delays speech by 26.5 ms.",
    "opus-voip": "Opus in its voip application, which filters the speech and so lowers the SNR.",
    "flac": "FLAC, the standard lossless codec, at its best block size.",
    "saved ": "A model that was trained earlier, and is used as it is.",
}
_COLUMNS = {
    "gain_db": "How much weaker the prediction error is than the signal, in decibels. Every 6 dB saves a coder about one bit for each sample.",
    "margin_db": "The row's score less that of the baseline. Above zero, it beats the baseline.",
    "order": "How many past samples the predictor reads.",
    "trainer": "How a network learns. Our own sequential learns at every sample, and our ols and lm fit a frame.",
    "linear_fit_gain_db": "The gain of a linear control, which shows how much needs no units. For a built-in network it is usually its linear term alone. In-sample it is a least-squares fit of like size, and for any other predictor one on the same frames.",
    "control_margin_db": "The gain less that of the linear control: many adaptive linear predictors, which read the last pitch period too. Any interval beside it is that of this column.",
    "fell_back": "Whether a network grew no units, and so was only its linear term. For a corpus, it is the share of such files.",
    "n_parameters": "How many numbers one fitted model holds.",
    "segmental_gain_db": "The mean gain of the 20 ms blocks, in which quiet sounds count as much as loud ones.",
    "margin_low_db": "This and the next column give the 95 % confidence interval of the mean margin over speakers.",
    "margin_q1_db": "The margins of the middle half of the files lie between the two quartiles.",
    "speech": "Voiced speech, such as a vowel, has a pitch. Unvoiced speech, such as an s, has none.",
    "context": "How many past samples the model reaches back.",
    "null": "The kind of linear look-alike, or surrogate: the recording's changing filter, driven by noise or by pitch pulses.",
    "noise_rejected": "The share of files whose margin exceeds that on 95 % of their surrogates. Those are linear look-alikes: the recording's changing filter, driven by noise or by pitch pulses.",
    "p_value": "The share of all margins, the recording's included, that reach the recording's. At 0.05 or less, the null is rejected.",
    "excitation": "What is added to the model's output before it is fed back.",
    "verdict": "A run is sustained if it ends within 6 dB of its source's level and 10 % of its pitch. Otherwise it decayed, diverged or has the wrong pitch.",
    "spectral_distance_db": "How far the run's spectral envelope lies from its source's. Lower is more alike.",
    "level_db": "The level at the end of the run, less that of its source.",
    "n_trials": "How many settings were tried. The run that is most like the source was kept.",
    "voiced_excitation": "What drives a run where the speech has a pitch; the next column says what drives it elsewhere.",
    "seeded_from": "Where the first samples of each run come from.",
    "level_kept": "The share of runs that were within 6 dB of the recording's level before they were rescaled to it.",
    "asked": "The bit rate that the coder was given, in kbit/s.",
    "kbit_per_second": "Thousands of bits that were used for each second of speech. A telephone line uses 64.",
    "segmental_snr_db": "The signal-to-noise ratio of the decoded speech, as a mean over the 20 ms blocks within 40 dB of the loudest. Higher is better.",
    "snr_db": "The signal-to-noise ratio, pooled over the whole file. A short burst of noise lowers it, but hardly the segmental SNR.",
    "stoi": "An estimate of how intelligible the speech is, from 0 to 1.",
    "pesq": "An estimate of what listeners would say of the sound, from 1 (bad) to about 4.5.",
    "largest_error": "The largest error of one sample, over the recording's peak.",
    **dict.fromkeys(["pesq_margin", "stoi_margin"], "The row's score less that of the baseline at the same bit rate."),
    "n_repairs": "How many intervals were restored. Clipped peaks that lie within 25 ms of each other count as one passage.",
    "n_left": "How many damaged intervals were too long to restore.",
    "n_suspected": "How many findings are unconfirmed. Repair leaves them unchanged.",
    "n_confirmed": "How many findings are confirmed.",
    "damaged_share": "The fraction of the duration with confirmed damage, in which a clipped passage counts whole; 100 % if a finding applies to the whole file.",
    "kinds": "The kinds of finding. A question mark means that none of that kind is confirmed.",
    "output_gain_db": "The gain that was applied to the written file, so that its repaired peaks fit within full scale.",
    "changed_share": "The share of the samples that were restored.",
    "largest_change": "How far the repair moved a sample at most, in the recording's units.",
    "sdr_db": "The signal-to-distortion ratio: how much weaker the difference from the undamaged speech is than that speech.",
    "bits_saved": "The baseline's bits for each sample, less the row's.",
}
# For the papers' tables alone, since a user may give these names to a predictor or a label.
_NETWORKS = {
    "linear": "A weighted sum of the inputs, fitted by least squares.",
    "MLP": "A multilayer perceptron: a neural network of S-shaped units.",
    "conventional RBF": "An RBF network whose round units read all inputs.",
    "LowD RBF": "The thesis's own network, as it reports it.",
    "Gaussian bars": "A sum of bell curves, each of one input.",
    "tree-structured": "A network that grows as a tree, which the thesis quotes.",
}
_OF_NETWORKS = {
    "source": "Whether the figures were measured here, or are quoted from the thesis.",
    "training_nrms": "The error on the training stretch. NRMS is the root-mean-square error over the series' standard deviation: 0 is perfect, and 1 is no better than the mean.",
    "test_nrms": "The error on the stretch that the thesis plots, which the model has not seen.",
    "later_nrms": "The median error on ten unseen stretches.",
    "horizon": "For how many steps the model can be fed its own output before the NRMS reaches 1. The thesis judged one run, so its figures are not comparable.",
    "initial_threshold": "The training error at which the network stops growing, and starts to prune.",
    "decay": "After how many growth steps new units are narrower by a factor of e.",
    "epoch": "How many passes over the training points have been made.",
    "units": "How many bell-shaped units the network has.",
    "squared_error": "The sum of the squared errors on all training points.",
}
_MODES = {
    "in-sample": "Scored on samples that the model was fitted to, which flatters large models.",
    "held-out": "Scored on samples that the model was not fitted to.",
    "causal": "Each sample is predicted by a model that has seen only earlier ones, as in a decoder.",
    "pretrained": "The model was trained earlier, and is used as it is. Its training may have included this speech.",
    "last 30 %": "Scored only on the end of the speech, as a held-out fit is.",
}
# fmt: on


class Glossary:
    """Remembers what one page has explained so far."""

    def __init__(self) -> None:
        self._explained: set[str] = set()

    def explain(self, table: Table) -> tuple[Table, dict[str, str]]:
        """Return the table, and the meanings of its new terms.

        If it has room, a last column says what each new predictor is.
        """
        keys, papers = table.keys, "network" in table.rows[0]
        labels = [row.get("network" if papers else "predictor", "") for row in table.rows]
        meanings = [self._new(_meaning(label, papers)) for label in labels]
        modes = {part for row in table.rows for part in (row.get("mode") or "").split(", ")}
        used = modes if "mode" in keys else {mode for mode in modes if mode in table.caption}
        terms = {mode.capitalize(): text for mode, text in _MODES.items() if mode in used}
        columns = _COLUMNS | (_OF_NETWORKS if papers else {})
        terms |= {format_heading(key): columns[key] for key in keys if key in columns}
        terms = {term: meaning for term, meaning in terms.items() if self._new(meaning)}
        has_names = papers or "predictor" in keys
        if len(keys) > MAX_COLUMNS or len(table.rows) > MOST_ROWS or not has_names:
            return table, {k: v for k, v in zip(labels, meanings, strict=True) if v} | terms
        rows = [{**row, "what_it_is": text} for row, text in zip(table.rows, meanings, strict=True)]
        return replace(table, rows=rows, columns=[*keys, "what_it_is"]), terms

    def _new(self, meaning: str | None) -> str | None:
        if meaning is None or meaning in self._explained:
            return None
        self._explained.add(meaning)
        return meaning


def _meaning(label: str, papers: bool) -> str | None:
    known = _PREDICTORS | (_NETWORKS if papers else {})
    starts = {name: name if name.endswith(" ") else (f"{name}:", f"{name},") for name in known}
    fits = [name for name in known if label == name or label.startswith(starts[name])]
    return known[max(fits, key=len)] if fits else None
