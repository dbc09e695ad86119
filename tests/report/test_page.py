import io
import json
import re
import shutil
from base64 import b64decode

import numpy as np
import pytest
import soundfile

import speechnlp as sn

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<img src=x onerror=alert(1)> $a_b^$ {{7*7}}.wav"
OVERFLOWING = """() => [...document.querySelectorAll("table, td, img, audio, nav, pre")]
    .filter((each) => each.getBoundingClientRect().right > innerWidth
    || each.scrollWidth > each.clientWidth + 1 && each.clientWidth
    || each.tagName === "IMG" && each.height > innerHeight)
    .map((each) => each.outerHTML.slice(0, 80))"""
PLAY_TWO = """async () => {
    const [first, second] = document.querySelectorAll("audio");
    await first.play();
    await second.play();
    await new Promise((done) =>
        second.addEventListener("timeupdate", () => second.currentTime && done()));
    return [first.paused, second.paused];
}"""


@pytest.fixture
def report(command, short_wav_path, tmp_path):
    named = short_wav_path.rename(short_wav_path.with_name(MARKUP))
    command.json(
        "predict", named, "-p", "lpc", "-p", "online", "-p", "lowd", "--out", tmp_path / "out"
    )
    return tmp_path / "out" / "report.html"


def clips(path):
    found = re.findall(
        r'aria-label="([^"]*)" src="data:audio/wav;base64,([^"]*)', path.read_text("utf-8")
    )
    return {label: soundfile.read(io.BytesIO(b64decode(data)))[0] for label, data in found}


def test_the_page_stands_alone_escapes_names_and_serves_its_files(report):
    page = report.read_text(encoding="utf-8")
    assert "&lt;img src=x" in page and "<img src=x" not in page
    assert str(report.parents[1]) not in page and "--out out" in page
    assert set(re.findall(r'src="([^"]{0,5})', page)) == {"data:"}
    assert set(re.findall(r'href="(?!data:)#?([^"]*)', page)) <= set(
        re.findall(r'id="(.*?)"', page)
    )
    served = dict(re.findall(r'download="(.*?)" href="data:.*?;base64,(.*?)"', page))
    written = [path for path in report.parent.iterdir() if path.suffix in (".csv", ".svg")]
    assert {name: b64decode(data) for name, data in served.items()} == {
        path.name: path.read_bytes() for path in written
    }
    assert "predict.units_over_time.svg" in served
    assert {"Gain (dB)", "Margin (dB)", "Causal"} < set(re.findall(r"<dt>(.*?)\.</dt>", page))
    assert page.index('class="result"') < page.index("<table") < page.index("<dl>")


def test_a_table_too_large_to_send_is_named_and_not_linked(tmp_path, vowel, monkeypatch):
    monkeypatch.setattr("speechnlp.report.page.LARGEST_DOWNLOAD", 10)
    sn.compare(["lpc"], vowel, 8000).save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "predict.csv is too large" in page and "download=" not in page
    assert set(re.findall(r'src="([^"]{0,5})', page)) == {"data:"}


def test_residuals_are_heard_at_the_volume_of_the_original(report):
    heard = clips(report)
    for row in json.loads(report.with_name("results.json").read_text())["results"][:3]:
        ratio = heard["original"].std() / heard[f"{row['predictor']}: residual"].std()
        assert 20 * np.log10(ratio) == pytest.approx(row["gain_db"], abs=0.3)


def test_coding_noise_has_one_stated_boost_at_every_rate(tmp_path, speech_8k):
    coders = sn.compare_coders(["online"], speech_8k[6000:12000], 8000, bitrates=[24000, 40000])
    coders.save(tmp_path)
    page, heard = (tmp_path / "report.html").read_text("utf-8"), clips(tmp_path / "report.html")
    (boost,) = set(re.findall(r"coding noise, boosted by (\d+) dB", page))
    for row in coders.rows():
        name = f"{row['predictor']} at {row['bitrate'] // 1000} kbit/s"
        ratio = heard["original"].std() / heard[f"{name}: coding noise"].std()
        assert 20 * np.log10(ratio) + int(boost) == pytest.approx(row["snr_db"], abs=0.3)
        assert f"{name}</b> segmental SNR {row['segmental_snr_db']:.1f} dB" in page


def test_a_short_original_is_repeated_and_a_diverged_run_is_not_called_dead(tmp_path, vowel):
    runs = sn.free_runs(
        {"wild": sn.FixedLinearPredictor([1, -2])}, vowel, 8000, start=0, excitation="none"
    )
    runs.save(tmp_path)
    assert len(clips(tmp_path / "report.html")["original"]) >= 8000
    assert (tmp_path / "original.chosen.wav").exists()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "diverged are left out" in page and "turned down by" in page
    assert np.abs(clips(tmp_path / "report.html")["original"]).max() > 0.1


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_the_demo_reads_well_everywhere(command, tmp_path):
    lines = command.run("demo", "--out", tmp_path).out.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) <= 100
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--autoplay-policy=no-user-gesture-required"]
        page, problems = (
            playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page(offline=True),
            [],
        )
        for event in ("pageerror", "requestfailed", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate(PLAY_TWO) == [True, False]
        page.evaluate("dispatchEvent(new Event('beforeprint'))")  # opens every table
        for width, height, media in (
            (375, 667, "screen"),
            (1024, 768, "screen"),
            (1920, 1080, "screen"),
            (718, 1000, "print"),
        ):
            page.set_viewport_size({"width": width, "height": height})
            page.emulate_media(media=media)
            assert page.evaluate(OVERFLOWING) == []
            page.evaluate("scrollTo(0, 1e6)")
            assert media == "print" or page.locator("nav").bounding_box()["y"] == 0

        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 1280, "height": 720})
        long = page.locator("#gain details").first
        long.locator("tbody tr").last.scroll_into_view_if_needed()
        assert 0 < long.locator("thead").bounding_box()["y"] < 50
        long.locator("select").select_option("lowd")
        shown = long.locator("td[data-label=Predictor]:visible").all_inner_texts()
        assert shown == ["lowd"] * 16
        for kind in ("PNG", "SVG"):
            with page.expect_download() as started:
                page.get_by_role("link", name=kind).first.click()
            written = tmp_path / started.value.suggested_filename
            assert started.value.path().read_bytes() == written.read_bytes()

        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(media="screen", color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        table = page.locator("#gain table").first
        table.get_by_text("Gain (dB)").click()
        gains = [*map(float, table.locator("td[data-label='Gain (dB)']").all_inner_texts())]
        assert gains == sorted(gains) and len(backgrounds) == 2 and not problems
