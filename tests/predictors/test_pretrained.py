"""No function or command refits a pretrained model."""

import sys

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter
from sklearn.linear_model import Ridge

import speechnlp as sn


class Trained:
    """Its square term makes it depend on the level."""

    context, n_parameters, pretrained = 2, 3, True

    def __init__(self, square=0.3):
        self.square = square

    def fit(self, signals, rate):
        raise AssertionError("it was fitted again")

    def predict(self, samples):
        return lfilter([0, 1.2, -0.5], 1, samples) + lfilter([0, self.square], 1, samples**2)


class Recurrent:
    """An IIR filter, whose impulse response exceeds its declared context."""

    context = n_parameters = 1

    def fit(self, signals, rate):
        return self

    def predict(self, samples):
        return lfilter([0, 1.2], [1, 0.5], samples)


class RecurrentStream:
    state = next_prediction = 0.0

    def peek(self):
        return self.next_prediction

    def predict(self, chunk):
        outputs, self.state = lfilter([1.2], [1, 0.5], chunk, zi=np.ravel(self.state))
        predictions, self.next_prediction = (
            np.append(self.next_prediction, outputs[:-1]),
            outputs[-1],
        )
        return predictions


class Streaming(Recurrent):
    pretrained, fit = True, Trained.fit

    def stream(self):
        return RecurrentStream()


@pytest.fixture
def speech(speech_8k):
    return speech_8k[6000:8400]


@pytest.fixture
def model(tmp_path, speech_8k):
    sn.save(sn.make_predictor("lpc:order=4").fit(speech_8k[16000:], 8000), tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize("predictor_class", [Trained, Streaming])
@pytest.mark.parametrize("mode", ["in-sample", "held-out", "causal"])
def test_evaluate_keeps_pretrained_model_in_every_mode(speech, predictor_class, mode):
    result = sn.evaluate(predictor_class(), speech, 8000, mode=mode)
    assert np.allclose(result.prediction, predictor_class().predict(speech)[result.scored])
    row = sn.compare([predictor_class()], speech, 8000, mode=mode).rows()[0]
    assert row["mode"] == result.mode and result.mode.startswith("pretrained")
    assert row["gain_db"] == pytest.approx(result.gain_db)


@pytest.mark.parametrize("predictor_class", [Trained, Streaming])
def test_stream_and_synthesis_keep_pretrained_model(speech, predictor_class):
    stream = sn.stream(predictor_class(), 8000)
    predictions = [stream.predict(chunk) for chunk in np.array_split(speech, 700)]
    assert np.allclose(np.concatenate(predictions), predictor_class().predict(speech))
    assert stream.peek() == pytest.approx(predictor_class().predict(np.append(speech, 0))[-1])
    assert sn.synthesize(predictor_class(), speech, 8000, duration=0.05).verdict == "decayed"
    assert np.isfinite(sn.gain_by_horizon(predictor_class(), speech[:600], 8000, 2)).all()
    test = sn.surrogate_test(predictor_class(), speech, 8000, n=1, unseen=True)
    assert test.mode.endswith(", last 30 %")  # the label of a model that is scored without a fit
    with pytest.raises(sn.InputError, match="is pretrained"):
        sn.resynthesize(predictor_class(), speech, 8000)


@pytest.mark.parametrize("name", ["predict", "gain", "noise", "code", "corpus", "phones"])
def test_commands_label_pretrained_rows(command, short_wav_path, model, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "user_module", sys.modules[__name__])
    short_wav_path.with_suffix(".lab").write_text("0 4000000 a\n")
    inputs = [short_wav_path.parent, "-j", 1] if name == "corpus" else [short_wav_path]
    arguments = (
        "-p",
        "user_module.Trained",
        "--model",
        model,
        "--out",
        short_wav_path.parent / "out",
    )
    rows = command.json(name, *inputs, *arguments)["results"]
    for label in ("user_module.Trained", "saved lpc"):
        assert {r["mode"].split(",")[0] for r in rows if r["predictor"] == label} == {"pretrained"}


def test_evaluate_keeps_loaded_model_but_refits_fitted_one(speech, model):
    loaded = sn.load(model)
    result = sn.evaluate(loaded, speech, 8000, mode="causal")
    assert np.allclose(result.prediction, loaded.predict(speech)[result.scored])
    fitted = sn.make_predictor("lpc:order=4").fit(speech, 8000)
    assert sn.evaluate(fitted, speech, 8000, mode="causal").mode == "causal"


@pytest.mark.parametrize("spec", ["lpc", "lowd", "rls", "online"])
def test_code_keeps_fit_and_decode_rejects_other_fit(speech_8k, speech, tmp_path, spec):
    first, second = (
        sn.make_predictor(spec).fit(speech_8k[i : i + 2000], 8000) for i in (6000, 9000)
    )
    coded, coded_unfitted = (
        sn.code(predictor, speech[:800], 8000, bitrate=32000) for predictor in (first, spec)
    )
    assert coded.snr_db > 10 and not np.array_equal(coded.samples, coded_unfitted.samples)
    sn.save(first, tmp_path / "one.npz")
    assert np.array_equal(sn.decode(coded.data, sn.load(tmp_path / "one.npz"))[0], coded.samples)
    for other_predictor in (second, spec):
        with pytest.raises(sn.InputError, match=f"coded by '{spec}#"):
            sn.decode(coded.data, other_predictor)
    with pytest.raises(sn.InputError, match="fitted at 8000 Hz"):
        sn.code(first, speech, 16000, bitrate=32000)


def test_decode_rejects_predictor_with_other_weights(speech):
    shipped, tuned = (sn.make_predictor("online").fit(np.zeros(1), 8000) for _ in range(2))
    tuned.weights_ = tuned.weights_ | {"output": tuned.weights_["output"] * np.float16(1.01)}
    for first, second in ((Trained(), Trained(0.301)), (shipped, tuned)):
        with pytest.raises(sn.InputError, match="cannot be decoded by"):
            sn.decode(sn.code(first, speech[:200], 8000, bitrate=16000).data, second)


def test_code_keeps_state_of_user_stream(speech):
    class LongContext(Recurrent):
        context, pretrained = 60, True

    first, second = (
        sn.code(predictor_class(), speech, 8000, bitrate=16000)
        for predictor_class in (Streaming, LongContext)
    )
    assert np.allclose(first.samples, second.samples)


def test_repair_runs_pretrained_model_at_recording_level(speech):
    missing = np.arange(len(speech)) == len(speech) - 1  # so only the forward run counts
    result = sn.repair(speech, 8000, missing=missing, predictor=Trained(3), refine=False)
    assert result.samples[-1] == pytest.approx(Trained(3).predict(speech)[-1], abs=0.003)
    assert result.facts["settings"]["pretrained"]


def test_repair_and_code_commands_accept_saved_model(command, short_wav_path, model, tmp_path):
    def run_repair(*arguments):
        output = command.json(
            "repair", short_wav_path, "--missing", "0.1-0.101", "--no-refine", *arguments
        )
        return output["settings"], sn.read_audio(arguments[-1] / "word.repaired.wav")[0]

    settings, samples = run_repair("--model", model, "--out", tmp_path / "a")
    assert (settings["predictor"], settings["pretrained"]) == ("saved lpc", True)
    assert not np.array_equal(samples, run_repair("-p", "lpc:order=4", "--out", tmp_path / "b")[1])
    (wideband_directory := tmp_path / "wide").mkdir()
    soundfile.write(
        wideband_directory / "a.wav", sn.read_audio(sn.bundled("arctic_a0009.wav"))[0][:9000], 16000
    )
    arguments = "--model", model, "--out", tmp_path / "c"
    command.assert_fails(
        "repair", wideband_directory / "a.wav", *arguments, message="fitted at 8000 Hz"
    )
    rows = command.json(
        "code", wideband_directory, *arguments, "-j", 1, "--bitrate", 16, "--unseen"
    )["results"]
    assert [(r["mode"], r["rate"]) for r in rows] == [("held-out", 8000), ("causal", 8000)]


@pytest.mark.parametrize("pretrained", [False, True])
def test_validate_predictor_rejects_dependence_beyond_context(speech, pretrained):
    class LongDelay(Recurrent):
        def predict(self, samples):
            return lfilter(np.eye(1, 701, 700)[0], 1, samples)

    for model in (Recurrent(), LongDelay()):
        model.pretrained = pretrained
        for run in (
            lambda predictor: sn.evaluate(predictor, speech, 8000),
            lambda predictor: sn.code(predictor, speech, 8000, bitrate=16000),
            lambda predictor: sn.synthesize(predictor, speech, 8000, duration=0.05),
        ):
            with pytest.raises(sn.InputError, match=r"more than its context of 1.*add stream\(\)"):
                run(model)


@pytest.mark.parametrize("broken_method", ["predict", "peek", "__deepcopy__"])
def test_validate_predictor_rejects_inconsistent_stream(speech, monkeypatch, broken_method):
    replacements = {
        "predict": lambda self, chunk: Recurrent().predict(chunk),
        "peek": lambda self: 0.0,
    }
    if broken_method == "__deepcopy__":  # the coder then peeks into the stream itself
        monkeypatch.delattr(RecurrentStream, "peek")
    monkeypatch.setattr(
        RecurrentStream,
        broken_method,
        replacements.get(broken_method, lambda self, memo: self),
        raising=False,
    )
    with pytest.raises(sn.InputError, match="must keep its state"):
        sn.code(Streaming(), speech, 8000, bitrate=16000)


def test_compare_notes_that_user_class_is_refitted(speech):
    class Undeclared(Trained):
        pretrained, fit = False, Recurrent.fit

    assert "pretrained = True" in sn.compare([Undeclared()], speech, 8000, mode="causal").notes[0]
    assert not sn.compare([Trained()], speech, 8000, mode="causal").notes
    regressor = Ridge()
    regressor.pretrained = True
    with pytest.raises(sn.InputError, match="RegressorPredictor"):
        sn.evaluate(regressor, speech, 8000)


def test_fit_command_says_that_online_is_not_trained(command, short_wav_path, tmp_path):
    output = command.run("fit", short_wav_path, "-p", "online", "--save", tmp_path / "m.npz").out
    assert "no training" in output and "train_online.py" in output and "parameters" not in output


@pytest.mark.parametrize("initial_weights", [None, np.zeros(3), np.full(3, np.nan)])
def test_is_fitted_detects_fitted_user_class(speech, initial_weights):
    class UserPredictor:
        context = n_parameters = 2
        weights = initial_weights

        def fit(self, signals, rate):
            self.weights = -sn.LPCPredictor(order=2).fit(signals, rate).coefficients_ * [0, 1, 1]
            return self

        def predict(self, samples):
            return np.convolve(samples, self.weights)[: len(samples)]

    fitted = UserPredictor().fit(speech, 8000)
    rows = sn.compare_coders(
        {"a": fitted, "b": UserPredictor()}, speech, 8000, bitrates=[16000]
    ).rows()
    assert [row["mode"] for row in rows[:2]] == ["pretrained", "causal"]
    fixed = sn.code(
        sn.FixedLinearPredictor([1, 0, 0] - fitted.weights), speech, 8000, bitrate=16000
    )
    assert rows[0]["snr_db"] == pytest.approx(fixed.snr_db) != rows[1]["snr_db"]


def test_code_accepts_predictor_fitted_on_integers(speech):
    integers = (32768 * speech - 30).astype(np.int16)
    fitted = sn.make_predictor("lpc").fit(integers, 8000)
    assert sn.code(fitted, integers, 8000, bitrate=16000).snr_db > 10


def test_validate_predictor_rejects_dropout_and_hidden_state(speech):
    class Dropout(Trained):
        def predict(self, samples):
            return super().predict(samples) * np.random.default_rng().integers(2, size=len(samples))

    with pytest.raises(sn.InputError, match="dropout"):
        sn.evaluate(Dropout(), speech, 8000)
    with pytest.raises(sn.InputError, match="more than its context"):
        sn.resynthesize(Recurrent(), speech, 8000)


@pytest.mark.parametrize("name", ["code", "noise"])
def test_commands_label_training_audio_in_sample_after_cut_or_noise(
    command, short_wav_path, tmp_path, name
):
    command.json("fit", short_wav_path, "-p", "lpc", "--save", tmp_path / "m.npz")
    arguments = "--model", tmp_path / "m.npz", "--unseen", "--start", 0.3, "--out", tmp_path / "out"
    rows = command.json(name, short_wav_path, *arguments, *["--snr", -10] * (name == "noise"))[
        "results"
    ]
    assert {r["mode"].split(",")[0] for r in rows if r["predictor"] == "saved lpc"} == {"in-sample"}


def test_free_runs_labels_pretrained_rows(speech):
    rows = sn.free_runs([Trained(), "rls"], speech, 8000, duration=0.05, start=0, end=0.1).rows()
    assert [row["pretrained"] for row in rows[:2]] == [True, False]


def test_gain_command_tests_surrogates_only_on_unseen_speech(
    command, short_wav_path, speech_8k, tmp_path
):
    soundfile.write(second := tmp_path / "other.wav", speech_8k[16000:20000], 8000)
    command.json("fit", short_wav_path, "--save", tmp_path / "m.npz")
    arguments = "--model", tmp_path / "m.npz", "--surrogates", 1
    assert len(command.json("gain", second, *arguments, "--unseen")["surrogate_tests"]) == 2
    for inputs in ([second], [short_wav_path, "--unseen"]):
        assert "surrogate_tests" not in command.json("gain", *inputs, *arguments)
        assert "only on speech that is new" in command.run("gain", *inputs, *arguments).out


def test_surrogate_test_requires_unseen_speech_for_trained_model(speech, speech_8k, tmp_path):
    model = sn.make_predictor("lowd:order=4").fit(speech, 8000)
    sn.save(model, tmp_path / "m.npz", trained_on=speech)
    loaded, second = sn.load(tmp_path / "m.npz"), speech_8k[16000:18400]
    with pytest.raises(sn.InputError, match="unseen=True"):
        sn.surrogate_test(loaded, second, 8000, n=1)
    with pytest.raises(sn.InputError, match="was trained on this recording"):
        sn.surrogate_test(loaded, speech, 8000, n=1, unseen=True)
    assert sn.surrogate_test(loaded, second, 8000, n=1, unseen=True).mode.startswith("held-out")


class RequiredArgument:
    def __init__(self, order):
        self.context = self.n_parameters = order
        self.weights = np.zeros(order + 1)

    def fit(self, signals, rate):
        self.weights[1:] = -sn.LPCPredictor(order=self.context).fit(signals, rate).coefficients_[1:]
        return self

    def predict(self, samples):
        return np.convolve(samples, self.weights)[: len(samples)]


class RandomWeights(RequiredArgument):
    def __init__(self, order=2):
        super().__init__(order)
        self.weights[1:] = np.random.default_rng().normal(0, 0.1, order)


@pytest.mark.parametrize("predictor_class", [RequiredArgument, RandomWeights])
def test_code_and_repair_require_declaration_if_fit_is_undetectable(
    speech, predictor_class, monkeypatch
):
    model, samples = predictor_class(2).fit(speech, 8000), speech[:1200]
    for call in (
        lambda: sn.code(model, samples, 8000, bitrate=16000),
        lambda: sn.Encoder(model, 8000),
        lambda: sn.repair(samples, 8000, predictor=model),
    ):
        with pytest.raises(sn.InputError, match=r"pretrained = True.*pretrained = False"):
            call()
    for model.pretrained, mode in (True, "pretrained"), (False, "causal"):
        assert sn.compare_coders([model], samples, 8000, bitrates=[16000]).rows()[0]["mode"] == mode
    monkeypatch.setitem(sys.modules, "user_module", sys.modules[__name__])
    spec = f"user_module.{predictor_class.__name__}:order=2"  # a number cannot hold weights
    assert sn.code(spec, samples, 8000, bitrate=16000).snr_db > 5


class WeightsFromFile(RequiredArgument):
    def __init__(self, path):
        super().__init__(2)
        self.weights = np.load(path)


def test_code_requires_declaration_if_option_may_load_weights(speech, tmp_path, monkeypatch):
    np.save(tmp_path / "w.npy", [0, 1.2, -0.5])
    monkeypatch.setitem(sys.modules, "user_module", sys.modules[__name__])
    with pytest.raises(sn.InputError, match="pretrained = True"):
        sn.code(
            f"user_module.WeightsFromFile:path={tmp_path / 'w.npy'}", speech, 8000, bitrate=16000
        )
