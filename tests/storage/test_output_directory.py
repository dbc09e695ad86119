"""A run replaces or removes only unchanged files of the same owner, and never an input."""

import errno
import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

import speechnlp as sn
from speechnlp.storage.manifest import MANIFEST_NAME, Owner
from speechnlp.storage.output_directory import stage_outputs


def read_tree(directory):
    """Return the content of every file below `directory`, and False for a subdirectory."""
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.fixture
def output_directory(command, short_wav_path):
    """A directory that `predict` has written."""
    directory = short_wav_path.parent / "out"
    command.json("predict", short_wav_path, "-p", "lpc", "-p", "rls", "--out", directory)
    return directory


@pytest.fixture
def repairs(vowel):
    """The repairs of two different recordings."""
    return [sn.repair(sign * vowel.clip(-0.3, 0.3), 8000, predictor="lpc") for sign in (1, -1)]


def disable_evaluation(monkeypatch):
    """Make any evaluation raise, to verify that a conflict is detected before it."""
    monkeypatch.setattr("speechnlp.evaluation.split.EvaluationSplit.from_signal", None)


@pytest.mark.parametrize(
    "name",
    ["report.html", "results.json", "predict.csv", "predict.waveforms.svg", "lpc.residual.wav"],
)
def test_command_keeps_foreign_file(command, short_wav_path, monkeypatch, name):
    (short_wav_path.parent / name).write_text("user data")
    before = read_tree(short_wav_path.parent)
    if name in ("report.html", "results.json", "predict.csv"):  # checked before the evaluation
        disable_evaluation(monkeypatch)
    arguments = "predict", short_wav_path, "-p", "lpc", "--out", short_wav_path.parent
    command.assert_fails(*arguments, message=f"{name}: was not written by")
    assert read_tree(short_wav_path.parent) == before


def test_command_keeps_edited_files_and_other_commands_results(
    command, short_wav_path, output_directory, monkeypatch
):
    with (output_directory / "predict.csv").open("a") as file:
        file.write("a note")
    before = read_tree(output_directory)
    arguments = "--out", output_directory
    disable_evaluation(monkeypatch)
    command.assert_fails(
        "predict", short_wav_path, *arguments, message="predict.csv: has been changed"
    )
    command.assert_fails(
        "gain", short_wav_path, *arguments, message="was not written by speechnlp gain"
    )
    command.assert_fails("demo", *arguments, message="was not written by speechnlp demo")
    assert read_tree(output_directory) == before


def test_command_rerun_removes_only_unchanged_outdated_files(command, output_directory):
    (output_directory / "user.residual.wav").write_text("user data")
    (output_directory / "rls.residual.wav").write_text("edited")
    source = output_directory / "rls.prediction.wav"
    command.json("predict", source, "-p", "lowd", "--out", output_directory)
    expected = {
        "user.residual",
        "rls.residual",
        "rls.prediction",
        "lowd.prediction",
        "lowd.residual",
    }
    assert {path.stem for path in output_directory.glob("*.wav")} == expected


def test_result_save_keeps_file_that_contains_its_input(output_directory):
    samples, rate = sn.read_audio(output_directory / "lpc.residual.wav")
    before = read_tree(output_directory)
    with pytest.raises(sn.InputError, match=r"lpc\.residual\.wav: is an input"):
        sn.compare(["lpc"], samples, rate).save(output_directory)
    assert read_tree(output_directory) == before
    sn.compare(["rls"], samples, rate).save(output_directory)
    assert [path.name for path in output_directory.glob("lpc.*")] == ["lpc.residual.wav"]


@pytest.mark.parametrize("locked_name", ["predict.csv", "results.json", "rls.residual.wav"])
def test_stage_outputs_rolls_back_after_failed_replacement(
    command, short_wav_path, output_directory, monkeypatch, locked_name
):
    def wrap_method(original):
        def call_unless_locked(*paths):
            if output_directory / locked_name in paths:
                raise PermissionError(errno.EACCES, "Permission denied")
            return original(*paths)

        return call_unless_locked

    before = read_tree(output_directory)
    for method in ("replace", "unlink"):
        monkeypatch.setattr(Path, method, wrap_method(getattr(Path, method)))
    arguments = "predict", short_wav_path, "-p", "lpc:order=4", "--out", output_directory
    command.assert_fails(*arguments, message=f"{locked_name}: cannot be replaced")
    assert read_tree(output_directory) == before


def test_open_manifest_migrates_json_manifest_of_release_0_3(command, short_wav_path, tmp_path):
    names = "report.html", "old.residual.wav"
    for name in names:
        (tmp_path / name).write_text("earlier result")
    digests = dict.fromkeys(names, hashlib.sha256(b"earlier result").hexdigest())
    (tmp_path / ".speechnlp-predict.json").write_text(json.dumps(digests))
    command.json("predict", short_wav_path, "-p", "lpc", "--out", tmp_path)
    assert "<html" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "old.residual.wav").exists()


def test_repaired_save_keeps_repair_of_another_recording(repairs, tmp_path):
    first, second = repairs
    for _ in range(2):
        first.save(tmp_path)
    before = read_tree(tmp_path)
    for save in (second.save, lambda path: second.write(path / "recording.repaired.wav")):
        with pytest.raises(sn.InputError, match="is the repair of another recording"):
            save(tmp_path)
    assert read_tree(tmp_path) == before
    second.save(tmp_path, name="second")
    assert len(list(tmp_path.glob("*.repaired.wav"))) == 2


def test_repaired_write_keeps_tagged_file(repairs, tmp_path):
    repairs[0].write(path := tmp_path / "a.wav")
    tagged = path.read_bytes() + b"id3 \4\0\0\0note"
    path.write_bytes(tagged)
    with pytest.raises(sn.InputError, match="has been changed"):
        repairs[0].write(path)
    assert path.read_bytes() == tagged


def test_stage_outputs_admits_one_of_concurrent_writers(tmp_path):
    barrier = Barrier(6)

    def write_files(index):
        with stage_outputs(tmp_path) as staging:
            for name in "abc":
                staging.add_file(name, Owner("repair", str(index))).write_text(str(index))
            barrier.wait()

    with ThreadPoolExecutor(6) as pool:
        errors = [job.exception() for job in [pool.submit(write_files, i) for i in range(6)]]
    assert sum("another recording" in str(error) for error in errors) == 5
    assert [(tmp_path / name).read_text() for name in "abc"] == [str(errors.index(None))] * 3


def test_repair_command_does_not_overwrite_concurrent_run(vowel, tmp_path):
    for name, sign in ("a", 1), ("b", -1):
        (tmp_path / name).mkdir()
        sn.write_audio(tmp_path / name / "take.wav", sign * vowel, 8000)
    arguments = [sys.executable, "-m", "speechnlp", "repair", "-p", "lpc", "--out", "out"]
    processes = [subprocess.Popen([*arguments, f"{name}/take.wav"], cwd=tmp_path) for name in "ab"]
    statuses = [process.wait() for process in processes]
    assert sorted(statuses) == [0, 2]
    expected = f"{'ab'[statuses.index(0)]}/take.wav"
    assert json.loads((tmp_path / "out/results.json").read_text())["file"] == expected
    written = sn.read_audio(tmp_path / "out/take.repaired.wav")[0]
    assert written == pytest.approx(sn.read_audio(tmp_path / expected)[0])


@pytest.mark.parametrize(
    "command_line",
    [
        "gain . -p lowd --order 4 -j 1 --by speaker --out results/gain",
        "iterate word.wav -p lpc --duration 0.2",
        "code word.wav -p lpc --lossless --against flac",
        "corpus . -p lowd --order 4,8 -j 1",
    ],
)
def test_command_reruns_in_same_directory(command, short_wav_path, monkeypatch, command_line):
    monkeypatch.chdir(short_wav_path.parent)
    arguments = command_line.split()
    first, second = (command.json(*arguments, "--figure-format", "pdf") for _ in range(2))
    assert first["results"] == second["results"]
    assert list(Path("results", arguments[0]).glob("*.pdf"))


def test_save_uses_per_user_manifest_if_default_is_read_only(vowel, tmp_path, monkeypatch):
    model = sn.make_predictor("lpc").fit(vowel, 8000)
    sn.save(model, tmp_path / "a.npz")
    content = (manifest := tmp_path / MANIFEST_NAME).read_bytes()
    monkeypatch.setattr("os.access", lambda path, mode: path != manifest)
    for order in (2, 4):
        sn.save(model.with_options(order=order).fit(vowel, 8000), tmp_path / "b.npz")
    assert sn.load(tmp_path / "b.npz").order == 4 and manifest.read_bytes() == content


def test_score_corpus_ignores_corrupt_manifest_of_input_directory(short_wav_path):
    (short_wav_path.parent / MANIFEST_NAME).write_text("not a database" * 20)
    assert sn.score_corpus(["lpc"], short_wav_path.parent, jobs=1).summary[0]["n_files"] == 1


@pytest.mark.filterwarnings("ignore:the samples at")
def test_result_save_keeps_input_that_was_downsampled(short_wav_path, tmp_path):
    sn.compare(["lpc"], *sn.read_audio(short_wav_path, 32000), keep_rate=True).save(tmp_path)
    result = sn.compare(["rls"], *sn.read_audio(tmp_path / "lpc.prediction.wav"))
    result.save(tmp_path)
    assert result.facts["rate"] < 32000 and (tmp_path / "lpc.prediction.wav").exists()
