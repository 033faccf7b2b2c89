"""Makes docs/report.png from the demo phantom: python -m scripts.report_picture. It needs Playwright and chromium."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from custom_nets.cli.commands import demo

WIDTH = 1200


def main() -> None:
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        demo(Path(scratch))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": WIDTH, "height": 800})
        page.goto(Path(scratch, "phantom/report.html").as_uri())
        height = page.evaluate(
            "Math.round(findings[0].getBoundingClientRect().bottom + document.querySelector('.toolbar').offsetHeight)"
        )
        page.set_viewport_size({"width": WIDTH, "height": height + 8})
        page.screenshot(path=Path(__file__).parents[1] / "docs/report.png")


if __name__ == "__main__":
    main()
