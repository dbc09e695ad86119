"""Each sentence is checked against its table, and each table against its one baseline."""

import csv

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

import speechnlp as sn
from speechnlp.corpus.statistics import Columns, contrasts, summarise
from speechnlp.evaluation.labelled_predictor import expand_orders, label_predictors
from speechnlp.experiments.common.sweep_figures import interval_picture
from speechnlp.report import sentences
from speechnlp.report.tables import with_baselines


class Fixed:
    """Linear and untrained, and it declares neither."""

    context = n_parameters = 2

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return np.convolve(samples, [0, 1.6, -0.8])[: len(samples)]


@pytest.fixture
def folder(tmp_path, speech_8k):
    """Eight speakers, of whom the last has no label."""
    (tmp_path / "in").mkdir()
    for i in range(8):
        soundfile.write(
            tmp_path / "in" / f"{i}-1-0000.flac", speech_8k[4000 + 2500 * i :][:4000], 8000
        )
    rows = "".join(f"{i},{'FM'[i % 2]}\n" for i in range(7))
    (tmp_path / "labels.csv").write_text(f"speaker,sex\n{rows}")
    return tmp_path / "in"


def assert_margins_add_up(result):
    tables = [*result.tables, *result.details, *result.page_only()]
    tables = [table for table in tables if "margin_db" in table.keys]
    assert tables and len(result.answer) == 3
    for table in tables:
        named = set()
        for row in table.rows:
            if row["margin_db"] == "baseline":
                baseline = row
                named.add((row["predictor"], row["order"]))
            else:
                assert row["margin_db"] == pytest.approx(row["gain_db"] - baseline["gain_db"])
        assert len(named) == 1 and f"of order {baseline['order']}." in table.caption


@pytest.mark.parametrize("mode", ["in-sample", "held-out", "causal"])
@pytest.mark.parametrize("orders", [[], [8], [8, 40]])
def test_each_table_has_one_baseline(vowel, mode, orders):
    candidates = expand_orders(label_predictors(["lpc", "rls", "lowd", "online"]), orders)
    result = sn.compare(candidates, vowel, 8000, mode=mode)
    assert_margins_add_up(result)
    assert {row["baseline_order"] for row in result.rows() if row["predictor"] == "online"} == {40}
    assert mode != "causal" or len(result.tables) == 1


def test_a_sweep_names_its_best_order_and_ticks_those_that_were_run(vowel):
    sweep = sn.gain_by_order(["lpc", "lowd"], vowel, 8000, orders=[1, 7, 11])
    assert_margins_add_up(sweep)
    names = "lpc", "lowd", "lpc:method=covariance"
    rows = [row for row in sweep.rows() if row["mode"] == "held-out" and row["predictor"] in names]
    best = max(rows, key=lambda row: row["gain_db"])
    assert f"{best['order']} is the best" in sweep.answer[1]
    assert f"{best['predictor']} is {best['gain_db']:.1f} dB" in sweep.answer[1]
    assert {row["order"] for row in sweep.tables[0].rows} == {best["order"]}
    assert sweep.plot().axes[0].get_xticks().tolist() == [1, 7, 11]


def test_a_corpus_compares_its_groups_and_writes_its_means(folder, tmp_path):
    options = {"labels": tmp_path / "labels.csv", "by": "sex", "orders": [8, 16], "jobs": 1}
    study = sn.score_corpus(["rls", "online"], folder, **options)
    assert_margins_add_up(study)
    for sex in "FM":
        own = [r for r in study.rows() if (r["sex"], r["predictor"]) == (sex, "online")]
        assert f"{np.mean([r['margin_db'] for r in own]):+.1f} dB for sex {sex}" in study.answer[1]
    assert "interval of their difference" in study.answer[2] and "(no label)" in str(study)
    assert all("n_files" in table.keys for table in [*study.tables, *study.details[:2]])
    study.save(tmp_path / "out")
    with (tmp_path / "out" / "summary.csv").open() as file:
        written = [(row["margin_low_db"], row["n_files"]) for row in csv.DictReader(file)]
    assert written == [(str(r["margin_low_db"] or ""), str(r["n_files"])) for r in study.summary]
    assert str(tmp_path) not in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_study_says_how_little_of_each_file_it_scored(folder):
    study = sn.score_corpus(["lowd"], folder, experiment="gain", orders=[4], seed=3, jobs=1)
    for fact in ("8 files", "loudest voiced 100 ms", "30 ms are scored", "8000 Hz", "seed is 3"):
        assert fact in study.method_text
    assert "layout of LibriSpeech" in study.method_text


@given(st.integers(3, 9), st.integers(3, 9), st.integers(0, 99))
def test_the_difference_of_two_groups_has_welchs_interval(n_first, n_second, seed):
    random = np.random.default_rng(seed)
    values = random.normal(1, 2, n_first), random.normal(0, 0.5, n_second)
    rows = [
        {"file": "", "speaker": f"{group} {i}", "rate": 1, "group": "ab"[group], "margin_db": value}
        for group, own in enumerate(values)
        for i, value in enumerate(own)
    ]
    rows += [rows[0]] * 5  # a speaker counts once, however many files there are
    columns = Columns([], ["margin_db"], ["margin_db"])
    (found,) = contrasts(rows, columns, ["group"])
    expected = ttest_ind(*values, equal_var=False).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected))
    first, second = summarise(rows, columns, ["group"])
    assert found["difference"] == pytest.approx(first["margin_db"] - second["margin_db"])
    for speaker in ("0 0", None):  # one who is in both groups, and one who is not known
        (found,) = contrasts([*rows, rows[n_first] | {"speaker": speaker}], columns, ["group"])
        assert found["low"] is found["high"] is None


@given(st.lists(st.tuples(st.integers(-9, 9), st.sampled_from([0.5, 2.5, None])), min_size=1))
def test_only_the_highest_gain_wins(scores):
    rows = [
        {"predictor": f"p{i}", "mode": "causal", "order": 1, "gain_db": gain}
        | {"baseline": linear and f"b{linear}", "baseline_order": 1, "baseline_gain_db": linear}
        | {"baseline_mode": "causal", "margin_db": linear and gain - linear}
        | {"linear_fit_gain_db": None, "rate": 8000}
        for i, (gain, linear) in enumerate(scores)
    ]
    lead, shown = sentences.leader(rows, []), with_baselines(rows)
    best = bool(lead["baseline"]) and lead["gain_db"] == max(row["gain_db"] for row in shown)
    assert sentences.verdict(lead, shown).startswith(f"{lead['predictor']} wins") == best


def test_a_loss_has_an_interval_of_the_same_sign(folder):
    study = sn.score_corpus([Fixed], folder, jobs=1)
    (mean,) = study.summary
    assert f"{-mean['margin_db']:.1f} dB below" in study.answer[0]
    assert f"{-mean['margin_high_db']:.1f} to {-mean['margin_low_db']:.1f} dB" in study.answer[2]


def test_an_untrained_filter_is_not_said_to_be_trained(vowel):
    said = str(sn.compare([Fixed], vowel, 8000, mode="causal"))
    assert "train" not in said.replace("Declare pretrained = True", "")


def test_a_network_without_units_is_said_to_fall_back(ar2, vowel):
    result = sn.compare(["lowd"], ar2[0][:800], 8000)
    assert not sn.evaluate("lowd", ar2[0][:800], 8000).predictor.network_.n_units
    assert "lowd fell back to its linear term" in result.answer[0]
    assert "fell back" not in str(sn.compare(["lowd"], vowel, 8000)).lower()


def test_the_answer_names_a_linear_method_that_does_better(vowel):
    fitted = sn.compare(["lowd"], vowel, 8000, mode="in-sample")
    own = fitted.rows()[0]
    ahead = own["linear_fit_gain_db"] - own["gain_db"]
    assert f"but its linear control gains {ahead:.1f} dB more" in fitted.answer[0]
    wider = sn.compare(["lowd:order=2", "lpc:order=16"], vowel, 8000, with_pitch=False)
    assert "but covariance LPC of order 16 gains" in wider.answer[0]


def test_saved_models_have_their_own_tables_and_stand_beside_rls(folder, speech_8k):
    models = {
        name: sn.make_predictor("lowd:order=4").fit(speech_8k[start:][:2000], 8000)
        for name, start in (("a", 6000), ("b", 12000))
    }
    for result in (
        sn.compare(models, speech_8k, 8000, mode="pretrained"),
        sn.score_corpus(models, folder, mode="pretrained", jobs=1),
    ):
        assert_margins_add_up(result)
        assert [len(table.rows) for table in result.tables] == [2, 2, 1]
        assert result.tables[0].rows[1]["predictor"] == result.answer[0].split()[0]
        assert result.tables[2].rows[0]["predictor"] == "rls"


def test_a_baseline_of_one_order_is_no_part_of_a_sweep(folder):
    study = sn.score_corpus(["lpc", "online"], folder, orders=[2, 40], jobs=1)
    assert "gain of lpc" in study.answer[1]


def test_groups_that_share_a_speaker_get_no_interval(folder, tmp_path):
    rows = [f"{i}-1-0000,{name},{'xy'[i // 3]}" for i, name in enumerate("abcabd")]
    rows += ["6-1-0000,e,", "7-1-0000,f,"]
    (tmp_path / "labels.csv").write_text("\n".join(["file,speaker,take", *rows]))
    study = sn.score_corpus(["lpc"], folder, labels=tmp_path / "labels.csv", by="take", jobs=1)
    assert "with none in both" in study.answer[2]


def test_a_long_list_of_files_says_that_it_is_cut(folder, monkeypatch):
    monkeypatch.setattr("speechnlp.corpus.notes.MAX_ROWS", 5)
    (table,) = sn.score_corpus(["lpc"], folder, jobs=1).page_only()
    assert len(table.rows) == 5 and "only the first 5 rows" in table.caption


def test_the_noise_table_puts_margins_under_the_gain_of_their_baseline(speech_8k):
    result = sn.gain_in_noise(["lpc", "lowd"], speech_8k, 8000, snrs=[10], mode="held-out")
    baseline, *others = result.tables[0].rows
    gains = {(row["predictor"], row["condition"]): row["gain_db"] for row in result.rows()}
    assert baseline["predictor"] == "lpc:method=covariance" and len(others) == 2
    for row in others:
        for name in ("voiced", "10 dB SNR", "noise-like"):
            total = float(baseline[name]) + float(row[name].rstrip("*"))
            assert total == pytest.approx(gains[row["predictor"], name], abs=0.011)


@pytest.mark.parametrize("experiment", [sn.free_runs, sn.gain_in_noise])
def test_a_vowel_is_never_called_noise_like(experiment, speech_8k):
    word = experiment(["lpc"], *sn.read_audio(sn.bundled("one.wav"), rate=16000))
    assert "no noise-like part" in word.notes[0] and "noise-like" not in str(word.rows())
    assert "noise-like" in str(experiment(["lpc"], speech_8k, 8000).rows())


def test_a_rebuilt_word_says_what_helped_it(speech_8k):
    rebuilt = sn.free_runs(["lpc", "lowd"], speech_8k[6000:8000], 8000, whole=True)
    names = "voiced_excitation", "unvoiced_excitation", "seeded_from"
    assert [[row[name] for name in names] for row in rebuilt.tables[0].rows] == [
        ["pulses", "noise", "the run before"],
        ["none", "noise", "the recording"],
    ]
    assert set(names) < set(rebuilt.tables[0].keys) and "rescaled" in rebuilt.answer[0]


@pytest.mark.parametrize("count", [30, 45])
def test_a_figure_shows_every_group_or_says_that_it_does_not(count):
    mean = {"predictor": "lpc", "baseline": None, "mode": "causal", "rate": 8000, "gain_db": 1.0}
    mean |= {"gain_low_db": 0.0, "gain_high_db": 2.0}
    picture = interval_picture([mean | {"speaker": str(i)} for i in range(count)], ["speaker"])
    shown = len(picture.figure.axes[0].get_yticks())
    assert (shown < count) == (f"first {shown} of {count}" in picture.caption) and shown >= 30
