"""How a grid of 1,000 rows and 10 columns does in Chromium: python benchmarks/page.py [--json]

It serves 1,000 new documents, fills the columns in the page, and then opens and scrolls the kept
table. Run nothing beside it.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median, quantiles

from playwright.sync_api import Page, expect, sync_playwright
from report import show

LABELS = "Mass Length Width Height Depth Load Torque Speed Power Voltage".split()  # noqa: SIM905
ROUNDS = 5
# From the start of the navigation until the frame after the one that first has values.
OPENED = """window.opened = new Promise((done) => new MutationObserver((_, observer) => {
  if (!document.querySelector(".sheet td")?.textContent) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now())));
}).observe(document, { childList: true, subtree: true }))"""
# From the top to the bottom at 3 rows a frame. A frame is blank if its middle shows no cell.
SCROLLED = """async () => {
  const [sheet, frames] = [document.querySelector(".sheet"), []];
  const { x, y, width, height } = sheet.getBoundingClientRect();
  let [blank, last] = [0, await new Promise(requestAnimationFrame)];
  while (sheet.scrollTop + sheet.clientHeight < sheet.scrollHeight - 1) {
    sheet.scrollTop += 132;
    const now = await new Promise(requestAnimationFrame);
    blank += !document.elementFromPoint(x + width / 2, y + height / 2).closest("td");
    frames.push(now - last);
    last = now;
  }
  return [frames, blank];
}"""


def write_documents(folder: Path, count: int) -> None:
    rng = Random(0)
    for number in range(count):
        lines = "".join(f"{label}: {rng.randrange(10_000)} units\n" for label in LABELS)
        (folder / f"Site {number}.md").write_text(f"# Site {number}\n\n{lines}")


def measured(page: Page, url: str, rows: int) -> dict[str, float]:
    page.goto(url)
    status, whole = page.get_by_role("status"), f"{rows:,} rows from"
    expect(status).to_contain_text(whole)
    began = time.monotonic()
    for label in LABELS:
        page.get_by_role("button", name=f"+ {label}").click()
    page.wait_for_timeout(50)
    expect(status).to_contain_text(whole)
    filling, openings = time.monotonic() - began, []
    page.add_init_script(OPENED)
    for _ in range(ROUNDS):
        page.reload()
        openings.append(page.evaluate("window.opened") / 1000)
        expect(status).to_contain_text(whole)
    frames, blank = page.evaluate(SCROLLED)
    expect(page.locator(".sheet td").last).to_contain_text("units")
    return {
        "seconds to fill": filling,
        "seconds to open": median(openings),
        "seconds to open, at most": max(openings),
        "frames a second": 1000 * len(frames) / sum(frames),
        "milliseconds of a frame, 95th percentile": quantiles(frames, n=20)[-1],
        "blank frames": blank,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    expect.set_options(timeout=300_000)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_documents(Path(folder), options.rows)
        command = [sys.executable, "-m", "parl", "serve", "builtin:reader", "--port=0"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([*command, f"--corpus={folder}"], **pipes) as server:
            try:
                url = re.search(r"http://[^/]+", server.stdout.readline())[0]
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1600, "height": 900})
                show(measured(page, url, options.rows), options.json)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
