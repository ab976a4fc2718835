"""The page of a 1,000-step race of the seven rules, in headless Chromium."""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import once, seconds, shown

import thalweg as tw

# Presses Play, and counts frames until it has ended. With `turning`, each frame turns the surface.
PLAY = """turning => new Promise(done => {
    const play = document.querySelector("#play");
    const surface = document.querySelector("#surface .picture");
    let frames = 0;
    const count = () => {
        if (play.textContent === "Play") return done(frames);
        if (turning) surface.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
        frames += 1;
        requestAnimationFrame(count);
    };
    play.click();
    count();
})"""


def measure(page, file):
    def load():
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")

    print(f"| Opening it | {shown(once(load)[0])} |")
    for work, turning in (("Playing it through", False), ("The same, while turning", True)):
        duration, frames = once(lambda turning=turning: page.evaluate(PLAY, turning))
        assert page.inner_text("#step") == "step 1,000"
        print(f"| {work} | {shown(duration)}, at {frames / duration:.0f} frames a second |")


def main():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not chromium:
        return print("\nThe page was not measured: no Chromium is on PATH or in $CHROMIUM.")
    race = tw.compare("(1 - x)^2 + 100(y - x^2)^2", [-1.2, 1])
    print("\n### The page of a 1,000-step race\n\n| Work | Time |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder) / "race.html"
        writing = seconds(lambda: tw.plot.report(race, file))
        print(f"| Writing its {file.stat().st_size / 1e6:.1f} MB | {shown(writing)} |")
        flags = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        measure(browser.new_page(viewport={"width": 1920, "height": 1080}), file)
        return browser.close()


if __name__ == "__main__":
    main()
