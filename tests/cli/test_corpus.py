import csv
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import speechnlp as sn
from speechnlp.corpus import pools, shipping
from speechnlp.corpus.discovery import list_recordings
from speechnlp.corpus.run import run_corpus
from speechnlp.corpus.statistics import Columns, summarise
from speechnlp.evaluation.measures import MEASURES

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
SLOW = "-p", "online:effort=best"  # so that a run can be caught midway


def fill(folder, speech_8k, n_files, length=2400):
    for i in range(n_files):
        (folder / f"DR{i % 3}").mkdir(parents=True, exist_ok=True)
        samples = np.roll(speech_8k, -6000 - 150 * i)[:length]
        soundfile.write(folder / f"DR{i % 3}" / f"{i % 4}-1-{i:04}.flac", samples, 8000)
    return folder


@pytest.fixture
def corpus(tmp_path, speech_8k):
    return fill(tmp_path / "corpus", speech_8k, 6)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def n_finished(out):
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{out}/corpus.journal.sqlite?mode=rw", uri=True)) as journal,
    ):
        return journal.execute("SELECT count(*) FROM scored").fetchone()[0]
    return 0


@pytest.fixture
def spawn():
    """Start a Python module in a process group of its own, which ends with the test."""

    def kill(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    with ExitStack() as stack:

        def start(*words, stderr=subprocess.DEVNULL, cwd=None):
            line = [sys.executable, "-m", *map(str, words)]
            process = subprocess.Popen(
                line, stdout=subprocess.PIPE, stderr=stderr, cwd=cwd, start_new_session=True
            )
            stack.enter_context(process)
            stack.callback(kill, process)
            return process

        yield start


def test_rows_match_single_files_with_any_number_of_workers(command, corpus, tmp_path):
    words = "corpus", corpus, "-p", "lpc", "-p", "lowd", "--order", "4,8", "--mode", "held-out"
    one, two = (command.json(*words, "-j", n, "--out", tmp_path / f"{n}") for n in (1, 2))
    assert one["results"] == two["results"] and one["summary"] == two["summary"]
    assert len(one["results"]) == 6 * 4
    row = one["results"][1]
    gains = [
        sn.evaluate(spec, *sn.read_audio(corpus / row["file"])).gain_db
        for spec in ("lpc:order=8", "lpc:order=8,method=covariance")
    ]
    assert (row["gain_db"], row["margin_db"]) == pytest.approx((gains[0], gains[0] - gains[1]))
    mean = one["summary"][1]
    speakers = [[r["gain_db"] for r in one["results"][1::4] if r["speaker"] == s] for s in "0123"]
    assert mean["gain_db"] == pytest.approx(np.mean([*map(np.mean, speakers)]))
    assert mean["margin_low_db"] < mean["margin_db"] < mean["margin_high_db"]


def test_a_tree_as_it_comes(command, corpus, tmp_path, speech_8k):
    soundfile.write(corpus / "SA1.WV1", speech_8k, 16000, "PCM_16", format="NIST")
    soundfile.write(corpus / "=1+1", speech_8k, 8000, format="WAV")
    for name in ("SA1.PHN", "README", "._SA1.WAV", "broken.wav"):
        (corpus / name).write_text("0 100 h#\n" * 9)
    (corpus / "loop").symlink_to(corpus)
    (corpus / "0.wav").symlink_to(corpus / "=1+1")
    command.json("iterate", corpus / "=1+1", "-p", "lpc", "--out", corpus / "results")
    found = command.json("corpus", corpus, "-p", "lpc", "-j", 1, "--out", tmp_path)
    assert [failure["file"] for failure in found["failures"]] == ["broken.wav"]
    assert {each["reason"] for each in found["skipped"]} == {
        "is the same file as =1+1",
        "was written by speechnlp",
    }
    assert [(row["rate"], row["n_files"]) for row in found["summary"]] == [(8000, 7), (16000, 1)]
    assert found["results"][0]["voiced_gain_db"] > found["results"][0]["unvoiced_gain_db"] + 3
    with (tmp_path / "corpus.csv").open() as file:
        names = [row["file"] for row in csv.DictReader(file)]
    assert names == ["'=1+1"] + [row["file"] for row in found["results"][1:]]


def test_changed_files_and_settings_are_scored_again(command, corpus, tmp_path):
    words = "corpus", corpus, "-p", "lpc", "-j", 1, "--out", tmp_path
    first = command.json(*words)
    changed = corpus / first["results"][0]["file"]
    before = changed.stat()
    changed.write_bytes((corpus / first["results"][1]["file"]).read_bytes())
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    (corpus / first["results"][-1]["file"]).unlink()
    second = command.json(*words)
    assert (second["n_resumed"], len(second["results"])) == (4, 5)
    assert second["results"][0]["gain_db"] == first["results"][1]["gain_db"]
    assert command.json(*words, "--order", 3)["n_resumed"] == 0


@posix_only
@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_resumes(command, spawn, tmp_path, speech_8k, how):
    file_count = 16  # enough to interrupt two workers midway; more only lengthens the test
    folder, out = fill(tmp_path / "corpus", speech_8k, file_count, 16_000), tmp_path / "out"
    process = spawn(
        "speechnlp", "corpus", folder, *SLOW, "-j", 2, "--out", out, stderr=subprocess.PIPE
    )
    wait_for(lambda: n_finished(out) >= 3)
    os.killpg(process.pid, getattr(signal, how))
    assert b"Traceback" not in process.communicate()[1]
    done = n_finished(out)
    resumed = command.json("corpus", folder, *SLOW, "--out", out)
    assert 3 <= resumed["n_resumed"] == done < file_count
    assert len({row["file"] for row in resumed["results"]}) == len(resumed["results"]) == file_count


def test_a_file_is_never_upsampled(command, corpus, tmp_path, speech_8k):
    soundfile.write(corpus / "wide.wav", speech_8k, 16000)
    found = command.json("corpus", corpus, "-p", "lpc", "--rate", 16000, "-j", 1, "--out", tmp_path)
    assert [(row["file"], row["native_rate"]) for row in found["results"]] == [("wide.wav", 16000)]
    assert len(found["failures"]) == 6 and "upsampling" in found["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("name", "key", "count"), [("gain", "order", 2), ("noise", "condition", 2)]
)
def test_the_sweeps_run_on_a_folder(command, corpus, tmp_path, name, key, count):
    words = (
        "-p",
        "lowd",
        "--mode",
        "held-out",
        *(("--order", "4,8") if name == "gain" else ("--snr", 10)),
    )
    found = command.json(name, corpus, *words, "-j", 1, "--out", tmp_path / "out")
    first = found["results"][0]
    assert first["gain_db"] == pytest.approx(
        command.json(name, corpus / first["file"], *words)["results"][0]["gain_db"]
    )
    assert len({row[key] for row in found["summary"]}) == len(found["summary"]) == count
    assert {row["n_speakers"] for row in found["summary"]} == {4}
    assert len(list((tmp_path / "out").glob("*.svg"))) == 2


def test_a_study_by_sex_with_surrogates_and_a_trained_model(command, corpus, tmp_path):
    (tmp_path / "labels.csv").write_text("speaker;sex\n0;F\n1;F\n2;F\n3;M\n")
    command.json("fit", sn.bundled("one.wav").parent, "--rate", 8000, "--save", tmp_path / "m.npz")
    words = (
        "corpus",
        corpus,
        "--model",
        tmp_path / "m.npz",
        "-p",
        "lowd",
        "--surrogates",
        2,
        "-j",
        1,
    )
    words += "--labels", tmp_path / "labels.csv", "--by", "sex", "--out", tmp_path / "out"
    found = command.json(*words)
    groups = [(row["sex"], row["predictor"], row["n_speakers"]) for row in found["summary"]]
    assert groups == [
        ("F", "saved lowd", 3),
        ("F", "lowd", 3),
        ("M", "saved lowd", 1),
        ("M", "lowd", 1),
    ]
    assert found["results"][0]["baseline"] == "lpc trained on the same audio"
    row = found["results"][1]
    samples, rate = sn.read_audio(corpus / row["file"], rate=row["rate"])
    expected = sn.surrogate_test("lowd", samples, rate, n=2, null="pulses", mode=row["mode"])
    assert row["pulses_p_value"] == expected.p_value
    assert found["summary"][1]["voiced_margin_db"] is not None
    printed = command.run(*words).out
    assert "6 were scored earlier" in " ".join(printed.split()) and len(printed.splitlines()) <= 24


@pytest.mark.parametrize("name", ["lpc", "rls"])
def test_a_summary_never_pools_two_modes(corpus, name):
    study = sn.score_corpus([name], corpus, experiment="gain", orders=[8], jobs=1)
    assert len({row["mode"] for row in study.summary}) == 2
    for mean in study.summary:
        rows = [row for row in study.rows() if row["mode"] == mean["mode"]]
        speakers = [[r["gain_db"] for r in rows if r["speaker"] == s] for s in "0123"]
        assert mean["gain_db"] == pytest.approx(np.mean([*map(np.mean, speakers)]))


def test_an_option_of_another_experiment_is_refused(corpus):
    with pytest.raises(sn.InputError, match="unknown gain option 'snrs'"):
        sn.score_corpus(["lpc"], corpus, experiment="gain", snrs=[10])


SCALE = 1


def peaks(samples, rate):
    return [{"peak": SCALE * float(samples.max())}]


def test_any_function_runs_over_a_corpus(corpus):
    run = run_corpus(
        peaks, list_recordings(corpus), predictors=[], columns=["peak"], reading={}, jobs=1
    )
    assert [row["peak"] for row in run] == [sn.read_audio(corpus / r["file"])[0].max() for r in run]
    (mean,) = summarise(run, Columns(keys=[], means=["peak"]))
    assert (mean["n_files"], mean["n_speakers"]) == (6, 4)


def test_a_function_that_changes_leaves_no_stale_row(corpus, tmp_path, monkeypatch):
    options = {"predictors": [], "columns": [], "reading": {}, "jobs": 1, "resume_in": tmp_path}
    for scale, n_resumed in (1, 0), (1, 6), (2, 0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert run_corpus(peaks, list_recordings(corpus), **options).n_resumed == n_resumed


def test_a_new_measure_reaches_every_row(monkeypatch, vowel):
    monkeypatch.setitem(MEASURES, "largest_error", lambda samples, residual, rate: residual.max())
    (row,) = sn.compare(["lpc"], vowel, 8000, mode="causal").rows()
    assert row["largest_error"] == sn.evaluate("lpc", vowel, 8000, mode="causal").residual.max()


def test_a_list_of_files_is_scored_in_python(corpus):
    files = sorted(corpus.rglob("*.flac"))[:3]
    study = sn.score_corpus(["rls"], [*files, files[0]], mode="causal")
    gains = [sn.evaluate("rls", *sn.read_audio(file), mode="causal").gain_db for file in files]
    assert [row["gain_db"] for row in study.rows()] == gains and study.plot().axes


MINE = """
import os

import numpy as np


class Previous:
    n_parameters = 1

    def __init__(self, order=1):
        self.context = order

    def fit(self, signals, rate):
        if rate == 7999:
            os._exit(1)
        return self

    def predict(self, samples):
        return WEIGHT * np.append(0, samples[:-1])

    def iterate(self, seed, n_samples, excitation=None):
        return np.zeros(n_samples)


WEIGHT = """


def run_mine(spawn, corpus, weight, *words):
    """Run from a folder that holds a user's module; one file kills whoever scores it."""
    home = corpus.parent / "home"
    home.mkdir(exist_ok=True)
    (home / "mine.py").write_text(MINE + weight)
    if not (corpus / "deadly.wav").exists():
        soundfile.write(corpus / "deadly.wav", np.sin(np.arange(2000)), 7999)
    process = spawn(
        "speechnlp", "corpus", corpus, "-p", "mine.Previous:order=3", "--json", *words, cwd=home
    )
    found = json.loads(process.communicate(timeout=200)[0])
    assert [(each["file"], each["reason"][:17]) for each in found["failures"]] == [
        ("deadly.wav", "kills the process")
    ]
    assert len(found["results"]) == 6
    return found


@posix_only
def test_a_users_module_runs_in_workers_and_its_edits_are_noticed(spawn, corpus):
    first, again, edited = (
        run_mine(spawn, corpus, weight, "-j", 2) for weight in ("0.9", "0.9", "0.55")
    )
    assert [each["n_resumed"] for each in (first, again, edited)] == [0, 6, 0]
    assert first["results"][0]["gain_db"] != edited["results"][0]["gain_db"]


class Weighted:
    """It reads its weight from a file in the working folder, which nothing else knows of."""

    context = n_parameters = 1
    iterate = None

    def fit(self, signals, rate):
        self.weight = json.loads(Path("weights.json").read_text())[str(rate)]
        return self

    def predict(self, samples):
        return self.weight * np.append(0, samples[:-1])


def test_changed_weights_of_a_users_predictor_leave_no_stale_row(corpus, speech_8k, monkeypatch):
    monkeypatch.chdir(corpus.parent)
    soundfile.write(corpus / "DR1" / "wide.wav", speech_8k[6000:9000], 16000)

    def scored(weights, journal, files=corpus):
        Path("weights.json").write_text(json.dumps(dict(zip((8000, 16000), weights, strict=True))))
        return sn.score_corpus([Weighted], files, jobs=1, resume_in=journal)

    for weights, n_resumed in ([0.9, 0.9], 0), ([0.9, 0.9], 7), ([0.5, 0.9], 0), ([0.5, 0.5], 0):
        found = scored(weights, "journal")
        assert found.facts["n_resumed"] == n_resumed
        assert found.rows() == scored(weights, None).rows()
    files = sorted(corpus.rglob("*.flac"))
    for weight, some in (0.7, files[1:-1]), (0.2, [files[0], files[-1]]), (0.2, files):
        found = scored([weight, 0], "parts", some)
    assert found.rows() == scored([0.2, 0], None, files).rows()


def test_the_answer_says_where_speakers_come_from_and_names_odd_files(command, corpus, tmp_path):
    def answer(*words):
        printed = command.run("corpus", corpus, "-p", "lpc", "-j", 1, "--out", tmp_path, *words).out
        return " ".join(printed.split())

    assert (
        "The speakers come from the layout of LibriSpeech: DR0/0-1-0000.flac is by 0," in answer()
    )
    soundfile.write(corpus / "tone.wav", np.sin(np.arange(2400)), 8000, "FLOAT")
    assert "No known corpus's layout fits every file" in answer()
    printed = answer("--speaker", "{speaker}/*")
    assert "pattern {speaker}/*:" in printed and "No label was found for tone.wav." in printed
    assert "One file, tone.wav, lies far from the others" in printed


@posix_only
def test_workers_do_not_outlive_a_killed_run(spawn, tmp_path, speech_8k):
    psutil, out = pytest.importorskip("psutil"), tmp_path / "out"
    process = spawn(
        "speechnlp",
        "corpus",
        fill(tmp_path / "c", speech_8k, 40, 30_000),
        *SLOW,
        "-j",
        2,
        "--out",
        out,
    )
    wait_for(lambda: n_finished(out) >= 1)
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()

    def gone(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(lambda: all(map(gone, children)))
    assert len(children) >= 2


LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster(spawn, tmp_path):
    """A Dask scheduler on loopback, and a way to give it single-threaded workers."""
    distributed, contact = pytest.importorskip("distributed"), tmp_path / "scheduler.json"
    scheduler = spawn("dask", "scheduler", *LOCAL, "--port", 0, "--scheduler-file", contact)
    wait_for(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]

    def add_workers(count, *words, **options):
        workers = [
            spawn("dask", "worker", address, *LOCAL, "--nthreads", 1, *words, **options)
            for _ in range(count)
        ]
        with distributed.Client(address) as client:
            client.wait_for_workers(count, timeout=120)
        return workers

    return SimpleNamespace(scheduler=scheduler, address=address, add_workers=add_workers)


@posix_only
def test_a_cluster_survives_a_lost_worker_and_reports_a_lost_scheduler(
    command, spawn, cluster, tmp_path, speech_8k
):
    # Each worker has up to 4 files in flight, so files remain when the scheduler is killed.
    # Every file finished by then must be resumed. A larger corpus only lengthens the test.
    file_count, min_finished_count = 28, 12
    folder, out = fill(tmp_path / "corpus", speech_8k, file_count, 12_000), tmp_path / "out"
    workers = cluster.add_workers(2, "--no-nanny")
    words = "corpus", folder, *SLOW, "--out", out
    run = spawn("speechnlp", *words, "--scheduler", cluster.address, stderr=subprocess.PIPE)
    wait_for(lambda: n_finished(out) >= 3)
    workers[0].kill()
    wait_for(lambda: n_finished(out) >= min_finished_count)
    cluster.scheduler.kill()
    errors = run.communicate(timeout=120)[1].decode()
    assert run.returncode == 2 and "scheduler was lost" in errors and "Traceback" not in errors
    resumed, here = (
        command.json(*words),
        command.json("corpus", folder, *SLOW, "--out", tmp_path / "here"),
    )
    assert resumed["n_resumed"] >= min_finished_count and resumed["results"] == here["results"]


@posix_only
def test_one_worker_gets_a_users_module_and_a_deadly_file_is_listed(spawn, cluster, corpus):
    cluster.add_workers(1)  # had the client done the work, the deadly file would have killed it
    run_mine(spawn, corpus, "0.9", "--scheduler", cluster.address)


def test_a_library_that_a_worker_lacks_is_named_and_not_taken_for_another_version():
    job = b"cabsent_library\nModel\n."  # the pickle of a class in a module that does not exist
    with pytest.raises(ImportError, match="No module named 'absent_library'"):
        pools._task(shipping.build_id())(job, "a.wav")


@posix_only
def test_a_worker_of_another_version_is_refused(command, cluster, corpus, tmp_path):
    other = tmp_path / "other" / "speechnlp"
    shutil.copytree(sn.__path__[0], other, ignore=shutil.ignore_patterns("__pycache__"))
    (other / "util/version.py").write_text('__version__ = "0.0.1"')
    cluster.add_workers(1, "--no-nanny", cwd=other.parent)
    out = tmp_path / "out"
    result = command.run(
        "corpus", corpus, "-p", "lpc", "--scheduler", cluster.address, "--out", out
    )
    assert result.status == 2 and "another version" in result.err and n_finished(out) == 0


def test_score_corpus_sends_user_module_with_lazy_import_to_workers(short_wav_path, monkeypatch):
    (short_wav_path.parent / "lazy_predictor.py").write_text(
        "lazy from scipy.signal import lfilter\n"
        "class Difference:\n"
        "    context, n_parameters, linear = 1, 0, True\n"
        "    def fit(self, signals, rate): return self\n"
        "    def predict(self, samples): return lfilter([0, 1], 1, samples)\n"
    )
    monkeypatch.syspath_prepend(short_wav_path.parent)
    parallel, serial = (
        sn.score_corpus(["lazy_predictor.Difference"], short_wav_path.parent, jobs=jobs)
        for jobs in (2, 1)
    )
    assert parallel.rows() == serial.rows()
