"""The saved and the served pages in Chromium."""

import io
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from playwright.sync_api import expect

from custom_nets.ct.lungs import search_region
from custom_nets.ct.scans import read_scan
from custom_nets.findings.saved import read_saved
from custom_nets.reports.page import write_page
from custom_nets.reports.summary import Summary, worst_first
from tests.support.dicom import slices_of, write_slices
from tests.support.outlines import ball
from tests.support.phantoms import CENTRE, NODULE, phantom
from tests.support.results import read_text_table, write_results
from tests.support.running import installed
from tests.support.serving import review_server
from tests.support.variants import saved

HOSTILE = "<img src=x onerror=alert(1)> #50% & more"
PLACE = NODULE[:3]
HEAD_FIRST = sitk.DICOMOrient(phantom(), "RAI")
THREE = [ball(PLACE, 9.0), ball(CENTRE + 30, 7.0, 2, core_mm=3.0), ball(CENTRE - 30, 5.0, 3)]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A crowd of 24: five close together, two exactly behind each other, and one within a mass's ring."""
    folder, rng = tmp_path_factory.mktemp("browser"), np.random.default_rng(0)
    places = CENTRE + rng.uniform(-50, 50, (24, 3))
    places[:5] = PLACE + rng.uniform(-3, 3, (5, 3))
    places[6], places[8] = places[5] + [0, 30, 0], places[7] + 2
    crowd = [ball(place, 40.0 if n == 9 else 5.0, n, outline=None) for n, place in enumerate(places, 1)]
    write_slices(slices_of(HEAD_FIRST, "1.2.3"), folder / "in")
    saved(phantom()[::2, ::2, ::2], folder / "in", f"{HOSTILE}.nii")
    axes = tuple(tuple(tuple(PLACE + end * np.array(along)) for end in (-4, 4)) for along in ([1, 0, 0], [0, 1, 0]))
    found = {
        "1.2.3": [ball(PLACE, 8.0, side="right", axes=axes), ball(CENTRE, 5.0, 2)],
        HOSTILE: {"findings": crowd, "searched": search_region(read_scan(phantom())), "incomplete": ["It is cut."]},
    }
    write_results(folder / "out", folder / "in", found)
    return folder / "out"


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield page
    page.close()
    assert not errors


def open_crowd(page, out):
    page.goto((out / "index.html").as_uri())
    page.get_by_text(HOSTILE).click()
    expect(page.locator("header")).to_contain_text(f"Series {HOSTILE}")


def grey_at(frame, x, y):
    """The brightness at a share of the picture's width and height."""
    picture = Image.open(io.BytesIO(frame.screenshot())).convert("L")
    return picture.getpixel((round(x * picture.width), round(y * picture.height)))


@pytest.mark.parametrize("width", [1280, 390])
def test_the_middle_of_every_ring_leads_to_its_finding(out, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_crowd(page, out)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    middle = """ring => {
        ring.closest(".frame").scrollIntoView();
        const { x, y, width, height } = ring.getBoundingClientRect();
        return [Math.round(x + width / 2), Math.round(y + height / 2), ring.parentNode.getAttribute("href")];
    }"""
    landed = "[location.hash, '#' + current().id, Math.round(current().getBoundingClientRect().top)]"
    rings = page.query_selector_all(".pin .ring")
    assert len(rings) == 48
    for ring in rings:
        x, y, wanted = ring.evaluate(middle)
        page.mouse.click(x, y)
        assert page.evaluate(landed) == [wanted, wanted, 0]
    heights = "all => all.map(one => one.getBoundingClientRect().height)"
    assert min(page.eval_on_selector_all(".pin text, .frame > span", heights)) >= 13
    assert min(page.eval_on_selector_all(".stack input", heights)) >= 32


def test_stepping_windows_and_the_mip(out, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "1.2.3/report.html").as_uri())
    assert requests == [page.url]
    page.keyboard.press("ArrowRight")
    axial = page.locator("#finding-1 .stack").first
    frame, caption = axial.locator(".frame"), axial.locator("output")

    def image_at(mm):
        return HEAD_FIRST.TransformPhysicalPointToIndex(np.add(PLACE, [0, 0, mm]))[2] + 1

    expect(caption).to_have_text(f"centre, image {image_at(0)}")
    for drawn in (".outline", ".axes"):
        assert axial.locator(drawn).bounding_box()["width"] / frame.bounding_box()["width"] == pytest.approx(
            8 / 48, abs=0.025
        )
    page.keyboard.press("o")
    assert grey_at(frame, 0.5, 0.5) == pytest.approx(255 * (35 + 1350) / 1500, abs=8)
    page.keyboard.press("w")
    assert grey_at(frame, 0.5, 0.5) == pytest.approx(255 * (35 + 160) / 400, abs=25)
    page.keyboard.press("w")
    for _ in range(5):
        page.keyboard.press("ArrowUp")
    expect(caption).to_have_text(f"5 mm to the head, image {image_at(5)}")
    assert grey_at(frame, 0.5, 0.5) < 150
    page.keyboard.press("m")
    assert grey_at(frame, 0.5, 0.5) > 215
    frame.hover()
    page.mouse.wheel(0, 100)
    expect(caption).to_contain_text("4 mm to the head")
    axial.locator("input").press("Home")
    expect(caption).to_have_text(f"15 mm to the feet, image {image_at(-15)}")


def test_every_printed_page_is_legible_and_names_its_scan(out, page, tmp_path):
    open_crowd(page, out)
    page.pdf(path=tmp_path / "a.pdf", format="A5", page_ranges="1-3", print_background=True)
    command = [installed("pdftotext"), "-layout", tmp_path / "a.pdf", "-"]
    pages = [" ".join(one.split()) for one in subprocess.check_output(command, text=True).split("\f")[:3]]
    label = read_text_table(out / "scans.csv", "seriesuid").label[HOSTILE]
    assert all(label in one and "not a medical device" in one and "NOT FULLY SEARCHED" in one for one in pages)
    assert all("Finding Side Size" in one for one in pages[:2])
    assert "Outlines" not in "".join(pages)
    page.emulate_media(media="print")
    alert = np.asarray(Image.open(io.BytesIO(page.locator(".alert").screenshot())).convert("L"))
    assert np.median(alert) > 220
    assert alert.min() < 40


def test_a_review_by_keyboard_survives_a_kill(page, tmp_path):
    out, note = tmp_path / "out", '=1+1, <b>"rk"</b>'
    for name in "ab":
        saved(phantom()[::3, ::3, ::3], tmp_path / "in", f"{name}.mha")
    write_results(out, tmp_path / "in", {"a": THREE, "b": THREE[2:]})
    category, states = page.locator(".verdicts .badge"), page.locator("h2 .badge")
    with review_server(out) as address:
        page.goto(address)
        page.locator("td.id a").first.click()
        expect(category).to_have_text("4A")
        for key in ("k", "ArrowRight", "r", "n", *note, "Enter", "2", "r"):  # the first has no finding to act on
            page.keyboard.type(key) if len(key) == 1 else page.keyboard.press(key)
        expect(states).to_have_text(["Rejected", "Kept", "Rejected"])
        expect(category).to_have_text("3")
        page.keyboard.press("u")
        expect(states).to_have_text(["Rejected", "Kept"])
        expect(page.locator(".current h2")).to_contain_text("No. 3")
    page.keyboard.press("k")
    expect(page.locator("#unsaved")).to_contain_text("finding 3 was NOT saved")
    with review_server(out) as address:
        page.goto(address.replace("index.html", "a/report.html"))
        expect(page.locator("h2")).to_contain_text(["Rejected", "part-solid, 7.0 mm", "No. 3"])
        expect(page.locator("#facts-2")).to_contain_text(note)
        expect(page.locator("#note-2")).to_have_value(note)
        page.locator("#finding-3").get_by_role("button", name="Keep").click()
        page.keyboard.press("s")
        expect(page.locator("header")).to_contain_text("Series b")
    row = read_text_table(out / "nodules.csv", "seriesuid", "finding").loc["a", "2"]
    assert row[["review", "density", "solid_mm", "note"]].tolist() == ["kept", "part-solid", "3.0", f"'{note}"]


def test_a_worklist_of_1000_sorts_and_filters(out, page):
    ordinary = Summary.of(read_saved(out)["1.2.3"])
    scans = [ordinary] * 999 + [Summary.failed("lost", "It is damaged.")]
    write_page(out / "long.html", "index.html", scans=worst_first(scans), model="msa")
    page.goto((out / "long.html").as_uri())
    page.wait_for_function("() => document.images[0].naturalWidth > 0")
    shown = "[...body.rows].filter(row => !row.hidden).map(row => row.querySelector('.dim').textContent)"
    assert page.evaluate(shown)[-1] == "lost"
    page.click("th:nth-child(3) button")
    assert page.evaluate(shown)[0] == "lost"
    page.fill("#words", "DAMAGED lost")
    assert page.evaluate(shown) == ["lost"]
    page.fill("#words", "")
    page.select_option("#group", "urgent")
    assert page.evaluate(shown) == ["1.2.3"] * 999
