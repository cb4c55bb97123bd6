import re
import shutil
from urllib.request import urlopen

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import geomtasks
from benchmarks.exports import make_store
from geomtasks.io.location import Location
from geomtasks.io.store import models
from geomtasks.io.store.triplets import Triplets
from geomtasks.io.store.writer import Writer
from geomtasks.views.report import page as report
from geomtasks.views.report import previews
from geomtasks.views.report.graph import Graph
from geomtasks.views.report.layout import graph_positions, map_positions
from geomtasks.views.report.learning import MARGIN, triplet_picture
from tests import rooms
from tests.scenes import write_views

GREEN, BRIGHTEST = (0x17, 0xC6, 0x53), (251, 252, 191)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a store's report. The page must raise no error, open no dialog and ask for nothing."""
    page, events = browser.new_page(offline=True, viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: events.append(error))
    page.on("console", lambda message: message.type == "error" and events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or events.append(request))
    expect.set_options(timeout=60_000)

    def visit(store):
        page.goto("file://" + geomtasks.write_report(store, tmp_path / "report.html"))
        return page

    yield visit
    page.close()
    assert not events


def test_the_page_shows_groups_reasons_and_any_pair(room, visit):
    page = visit(room)
    expect(page.locator("#summary")).to_contain_text("2 separate groups")
    expect(page.locator("#skipped tr")).to_have_text(["<i>empty.jpgthe file is empty"])
    expect(page.locator("#unconnected tr")).to_have_text(["blank.pngtoo little detail: 0 keypoints"])
    expect(page.locator("#images .name")).to_have_text(list(room.images()["name"]))
    expect(page.locator("#times")).to_contain_text("extract")
    expect(page.locator("#map")).to_be_visible()

    first, second = rooms.WALK[3:5]
    page.get_by_label("Find an image").fill("<SCRIPT")
    page.locator("#images button").click()
    page.locator("#partners").get_by_text(second).click()
    expect(page.locator("#caption")).to_contain_text(
        f"{first} and {second}: {len(room.pair(first, second).xy0):,} inliers"
    )

    # Each epipolar line must pass through its point.
    page.evaluate("""() => {
        window.calls = {moveTo: [], lineTo: [], arc: []};
        const pen = document.getElementById("pair").getContext("2d");
        for (const name in calls) pen[name] = (x, y) => calls[name].push([x, y]);
    }""")
    page.get_by_label("Epipolar lines").check()
    expect(page.locator("#caption")).to_contain_text("lies on the line")
    start, end, point = (np.array(page.evaluate(f"calls.{name}")) @ [1, 1j] for name in ("moveTo", "lineTo", "arc"))
    assert len(point) == 50 and np.abs(((point - start) / (end - start)).imag * (end - start)).max() < 4


def test_a_large_store_is_sampled_to_fit_and_can_be_searched(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(report, "PAGE_BYTES", 500_000)
    monkeypatch.setattr(previews, "THUMBNAILS", 20)
    page = visit(make_store(tmp_path / "large", 1024, 64, 20))
    assert (tmp_path / "report.html").stat().st_size <= 502_000
    expect(page.locator("#caption")).to_contain_text("are drawn")
    page.get_by_label("Find an image").fill("_000777")
    page.locator("#images button").click()
    expect(page.locator("#partners button")).to_have_count(20)
    expect(page.locator("#caption")).to_contain_text("not this one's")

    page.locator("#map").click(position=page.locator("#map").evaluate("c => ({x: c.clientWidth / 2, y: 240})"))
    expect(page.locator("#chosen")).to_contain_text(re.compile(r"DJI_000(495|496|527|528)"))


def test_images_that_have_gone_leave_their_matches(tmp_path, cluster, visit):
    images = write_views(tmp_path / "images", "astronaut", range(2))
    geomtasks.run_match(str(images), str(tmp_path / "store"), cluster=cluster)
    shutil.rmtree(images)
    page = visit(tmp_path / "store")
    expect(page.locator("#caption")).to_contain_text("could not be read")
    expect(page.locator("#map")).to_have_count(0)


def commit_a_sure_classifier(store):
    """A checkpoint whose confidence is all in the true bins. Training the real network takes too long here."""
    with Writer(Location.parse(store), "train") as writer:
        dx, dy = ((Triplets(writer.version).read([0])[1][0] + 32) * 21 / 64).astype(int).T
        confidence = np.zeros((1, 4, 21, 21), np.float32)
        confidence[0, range(4), dy, dx] = 1
        nothing, loss, validation = np.zeros(1, np.uint8), np.linspace(3, 1, 500), np.array([[250, 20.0], [500, 12]])
        state = models.State(nothing, nothing, nothing, loss, validation, np.array([0]), confidence)
        writer.commit(records={models.RUN + "bins": 1})
        segment = models.write_checkpoint(writer.root, state, 32.0)
        writer.commit({"models": models.checkpoint_row(writer.version, "bins", "classification", 500, segment)})


def test_learning_is_shown_for_a_store_with_no_matches(tmp_path, cluster, visit):
    store = str(tmp_path / "store")
    geomtasks.run_triplets(
        str(write_views(tmp_path / "images", "astronaut", range(6))), store, count=24, cluster=cluster
    )
    scores = geomtasks.run_evaluate(store, model=["identity", "orb"], cluster=cluster)["models"]
    commit_a_sure_classifier(store)
    page = visit(store)
    expect(page.locator("#triplets img")).to_have_count(8)
    expect(page.locator("#training img")).to_have_count(1)
    expect(page.locator("#evaluation")).to_contain_text(f"{scores['orb']['mace']:.3f}")
    assert page.locator("#worst img").count() and page.locator("#confidences .maps").count()
    maps = np.asarray(Image.open(urlopen(page.locator("#confidences .maps").first.get_attribute("src"))), int)
    for corner in (quarter for half in np.vsplit(maps, 2) for quarter in np.hsplit(half, 2)):
        ring, peak = (np.argwhere((corner == colour).all(axis=2)).mean(axis=0) for colour in (GREEN, BRIGHTEST))
        assert np.abs(ring - peak).max() < 10
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_outline_follows_the_offsets():
    picture = np.asarray(triplet_picture(np.zeros((2, 128, 128), np.uint8), np.tile([20.0, -10], (4, 1))))
    y, x = np.nonzero(picture[..., 1] > picture[..., 0].astype(int) + 100)
    assert (x.min() / 2 - MARGIN, y.min() / 2 - MARGIN) == pytest.approx((20, -10), abs=1)


def test_the_layout_keeps_groups_apart_and_a_chain_in_order():
    ends = np.array([(k, k + 1) for k in [*range(399), *range(400, 409)]])
    graph = Graph(pd.DataFrame(index=range(412)), ends, np.full(len(ends), 100))
    points = graph_positions(graph) @ [1, 1j]
    assert list(graph.sizes) == [400, 10, 1, 1]
    assert np.all(np.diff(np.abs(points[:400] - points[0])) > 0)
    assert np.abs(points[:, None] - points)[graph.group[:, None] != graph.group].min() > 0.9


def test_the_map_is_in_metres_across_the_date_line():
    west, east, _ = map_positions(
        pd.DataFrame({"latitude": [60, 60, np.nan], "longitude": [179.999, -179.999, np.nan]})
    )
    assert east - west == pytest.approx([111.2, 0], abs=0.1)


def test_a_report_replaces_only_a_report(room, tmp_path, command):
    assert command("report", room.version.root, tmp_path / "a.html").returncode == 0
    geomtasks.write_report(room, tmp_path / "a.html")
    (tmp_path / "a.html").write_text("<p>My notes")
    with pytest.raises(geomtasks.InputError, match="already exists"):
        geomtasks.write_report(room, tmp_path / "a.html")
