"""The figures of docs/review.md: python -m scripts.benchmark_results SCAN, with a chest CT.

Times are seconds of CPU in one process. The findings are spheres of 8 mm, at random places in the middle of the scan.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import fire
import numpy as np

from custom_nets.ct.frames import world_bounds
from custom_nets.ct.scans import Scan, read_scan
from custom_nets.findings.saved import SavedScan
from custom_nets.findings.table import Findings
from custom_nets.workflows.results import ResultsFolder
from custom_nets.workflows.review import Review
from custom_nets.workflows.review_server import review_app
from tests.support.outlines import ball


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{what}: {time.process_time() - start:.2f} s")


def write(out: Path, scan: Scan, count: int) -> Path:
    low, high = world_bounds(scan.image)
    places = low + (high - low) * np.random.default_rng(0).uniform(0.25, 0.75, (max(count, 100), 3))
    findings = Findings(ball(place, 8.0, number) for number, place in enumerate(places[:count], 1))
    data = {"scan": scan, "findings": findings, "candidates": Findings.at(places[:100], 8, 0.5), "incomplete": []}
    with ResultsFolder(out, "spheres", {}) as folder:
        folder.open([])
        with timed(f"Writing a scan of {count} findings"):
            folder.add(data, {}, {"threshold": 0.5, "seen_in_training": False})
        folder.close({})
    (page,) = out.glob("*/report.html")
    print(f"  its page: {page.stat().st_size / 1e6:.1f} MB")
    return page.parent


def review(folder: Path) -> None:
    with timed("  opening the review"):
        opened = Review(folder.parent)
    client = review_app(opened, "token").test_client()
    with timed("  the worklist"):
        client.get("/token/index.html")
    with timed("  a decision, with all the files that follow it"), opened:
        start = time.thread_time()
        assert client.post(f"/token/{folder.name}/decide", json={"finding": 1, "review": "kept"}).status_code == 200
        print(f"  the answer to a decision: {time.thread_time() - start:.2f} s")


def main(scan: str) -> None:
    loaded = read_scan(scan)
    with TemporaryDirectory() as scratch:
        write(Path(scratch, "warm-up"), loaded, 1)
        for count in (130, 15, 5):
            review(folder := write(Path(scratch, str(count)), loaded, count))
        saved = SavedScan.read(folder)
        for name in map(str, range(999)):
            replace(saved, path=folder.with_name(name), result=replace(saved.result, seriesuid=name)).write_result()
            shutil.copy(folder / "thumbnail.jpg", folder.with_name(name))
        print("1,000 scans of 5 findings")
        review(folder)


if __name__ == "__main__":
    fire.Fire(main)
