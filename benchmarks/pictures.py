"""Makes the manual's pictures from the simulated sample flights. Needs Chromium and poppler's pdftoppm.

python benchmarks/pictures.py
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import REPOSITORY, survey
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright

SAMPLES = REPOSITORY / "sample_flights"
IMAGES = REPOSITORY / "docs" / "images"
WIDTH_PIXELS = 640
HIDE_FOLDER = "path => document.querySelectorAll('p.soft').forEach(p => p.innerHTML = p.innerHTML.replace(path, ''))"
# A picture's name, its page, and the height of the window.
PAGES = (
    ("oil-palm", "maps/palm_hyperspectral/report.html", 1150),
    ("orchard", "maps/orchard_rgb/report.html", 1150),
    ("closed-crop", "maps/closed_crop/report.html", 1150),
    ("review", "maps/palm_hyperspectral/review.html", 620),
    ("model-report", "maps/palm_hyperspectral/model.html", 760),
    ("nightly", "maps/index.html", 760),
)


def map_samples(scratch):
    for name in ("palm_hyperspectral", "orchard_rgb", "closed_crop"):
        flight = shutil.copytree(SAMPLES / name, scratch / "flights" / name)
        # The samples lie on the same ground, so only a name keeps a batch from taking them for one field.
        settings = flight / "flight.toml"
        settings.write_text(f'field = "{name}"\n{settings.read_text(encoding="utf-8")}', encoding="utf-8")
    survey("batch", scratch / "flights", "--out", scratch / "maps", "--settle", 0)


def save(source, name):
    picture = Image.open(source).convert("RGB")
    picture.thumbnail((WIDTH_PIXELS, picture.height), Image.Resampling.LANCZOS)
    captioned = Image.new("RGB", (picture.width, picture.height + 22), "#333333")
    captioned.paste(picture)
    ImageDraw.Draw(captioned).text((8, picture.height + 3), "Simulated flight", font=ImageFont.load_default(14))
    captioned.save(IMAGES / f"{name}.jpg", quality=72, optimize=True)


def photograph_pages(scratch):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, path, height in PAGES:
            page = browser.new_page(viewport={"width": 900, "height": height}, offline=True)
            page.goto((scratch / path).as_uri())
            page.evaluate(HIDE_FOLDER, f"{scratch}/")
            page.screenshot(path=scratch / "page.png")
            save(scratch / "page.png", name)
        browser.close()


def photograph_pdf(scratch):
    survey("export", scratch / "maps" / "orchard_rgb", "--format", "pdf", "--out", scratch / "pdf")
    (pdf,) = (scratch / "pdf").glob("*.pdf")
    subprocess.run(["pdftoppm", "-png", "-singlefile", "-r", "100", pdf, scratch / "sheet"], check=True)
    save(scratch / "sheet.png", "field-map")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        map_samples(Path(folder))
        photograph_pages(Path(folder))
        photograph_pdf(Path(folder))
