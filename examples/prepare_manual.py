"""The module pages of the Apache HTTP Server's manual, as a folder of HTML and PDF files.

    python examples/prepare_manual.py /usr/share/doc/apache2-doc/manual/en/mod --out documents

Debian has the manual as apache2-doc, under the Apache License 2.0. Every second page is printed to
PDF by Chromium, through Playwright; the others are copied as they are.
"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

INDEXES = ("index", "directives", "quickreference", "overrides", "directive-dict", "module-dict")
MARGINS = dict.fromkeys(["top", "bottom", "left", "right"], "2cm")


def main(manual: Path, out: Path) -> None:
    pages = sorted(page for page in manual.glob("*.html") if page.stem not in INDEXES)
    out.mkdir(parents=True)
    for page in pages[::2]:
        shutil.copyfile(page, out / page.name)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(java_script_enabled=False, offline=True)
        for page in pages[1::2]:
            tab.goto(page.absolute().as_uri())
            tab.pdf(path=out / f"{page.stem}.pdf", format="A4", margin=MARGINS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manual", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    main(**vars(parser.parse_args()))
