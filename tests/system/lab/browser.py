"""A real browser, for the live page."""

import base64
import importlib
import os
from pathlib import Path
from typing import Any

from .locate import Unavailable, find_program
from .process import Process, free_port, scratch_folder
from .waiting import wait_for

WIDE, NARROW = (1280, 900), (360, 740)
_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
          "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
          "--disable-dev-shm-usage", "--hide-scrollbars",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

# The page waits seconds between two refreshes. Its longer time-outs are left alone.
_HURRY = """{
const wait = setTimeout;
window.setTimeout = (act, delay) => wait(act, delay <= 5000 ? delay / 4 : delay);
}"""

# Gives what a reader would trip over: overflow, text of too little contrast, and unnamed controls.
_INSPECT = """
const faults = [];
const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
const light = (colour) => channels(colour).slice(0, 3).map((c) => c / 255)
  .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
  .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
const behind = (element) => {
  const colour = getComputedStyle(element).backgroundColor;
  return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
};
if (document.documentElement.scrollWidth > arguments[0]) faults.push("it scrolls sideways");
for (const element of document.querySelectorAll("#app *")) {
  if (![...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE)) continue;
  const ratio = light(getComputedStyle(element).color) / light(behind(element));
  if (Math.max(ratio, 1 / ratio) < 4.5) faults.push(`faint: ${element.textContent}`);
}
for (const control of document.querySelectorAll("a, button, input"))
  if (!control.textContent && !control.ariaLabel && !control.labels?.length)
    faults.push(`unnamed: ${control.outerHTML}`);
return faults;
"""


class Browser:
    """Headless Chromium, which can reach nothing but 127.0.0.1. `driver` is Selenium's."""

    def __init__(self) -> None:
        try:
            webdriver = importlib.import_module("selenium.webdriver")
        except ImportError:
            raise Unavailable("python3-selenium is not installed; run autotools/setup test")
        folder, port = scratch_folder("browser"), free_port()
        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium")
        for flag in [*_FLAGS, f"--user-data-dir={folder}", *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        options.accept_insecure_certs = True
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self._server = Process([find_program("chromedriver"), f"--port={port}"], folder / "log",
                               {"PATH": os.environ["PATH"], "HOME": str(folder), "TZ": "UTC"})
        self._server.wait_until(lambda: "started successfully" in self._server.log())
        self.driver = webdriver.Remote(f"http://127.0.0.1:{port}", options=options)
        self._emulate(WIDE, "light")
        self._devtools("Page.addScriptToEvaluateOnNewDocument", source=_HURRY)

    def close(self) -> None:
        try:
            self.driver.quit()
        finally:
            self._server.kill()

    def open(self, url: str) -> None:
        self.driver.get(url)

    def run(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector: str) -> list[str]:
        """Of each matching element, as it is shown, with single spaces."""
        found = self.run("return [...document.querySelectorAll(arguments[0])]"
                         ".map((element) => element.innerText ?? element.textContent)", selector)
        return [" ".join(text.split()) for text in found]

    def wait_text(self, selector: str, *wanted: str) -> str:
        """Waits until one matching element has all of `wanted`, and gives its text."""
        def find() -> list[str]:
            return [text or " " for text in self.texts(selector) if all(w in text for w in wanted)]

        try:
            return wait_for(find, f"{selector} to say {wanted}", 40)[0]
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.texts('body')}\n{self.errors()}") from None

    def element(self, selector: str) -> Any:
        self.wait_text(selector)
        return self.driver.find_element("css selector", selector)

    def errors(self) -> list[str]:
        """Exceptions and breaches of the content policy since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]

    def inspect(self, name: str) -> None:
        """Checks the page wide and narrow, light and dark. See GPUTIDE_SCREENSHOTS."""
        folder = os.environ.get("GPUTIDE_SCREENSHOTS")
        others = [(NARROW, "light"), (WIDE, "dark")] if folder else []
        for size, scheme in (*others, (NARROW, "dark"), (WIDE, "light")):
            self._emulate(size, scheme)
            if folder:
                self._photograph(Path(folder) / f"{name}-{size[0]}-{scheme}.png", size[0])
            faults = self.run(_INSPECT, size[0])
            assert not faults, f"{name}, {size[0]} pixels wide and {scheme}: {faults}"
        assert not self.errors()

    def _photograph(self, path: Path, width: int) -> None:
        height = self.run("return document.documentElement.scrollHeight")
        clip = {"x": 0, "y": 0, "width": width, "height": min(height, 3000), "scale": 1}
        picture = self._devtools("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(picture["data"]))

    def _emulate(self, size: tuple[int, int], scheme: str) -> None:
        self._devtools("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                       deviceScaleFactor=1, mobile=size == NARROW)
        self._devtools("Emulation.setEmulatedMedia",
                       features=[{"name": "prefers-color-scheme", "value": scheme}])

    def _devtools(self, command: str, **parameters: object) -> Any:
        # Selenium's remote driver does not list this command of chromedriver's.
        self.driver.command_executor._commands["devtools"] = (
            "POST", "/session/$sessionId/goog/cdp/execute")
        return self.driver.execute("devtools", {"cmd": command, "params": parameters})["value"]
