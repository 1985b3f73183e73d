"""Drives Chromium as a user would, through its DevTools protocol on a pipe."""

import base64
import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--no-first-run"]
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
PATIENCE_SECONDS = 90


class Browser:
    def __init__(self, folder: Path) -> None:
        # Chromium reads from descriptor 3 and writes to 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        command = ["sh", "-c", script, "sh", *FLAGS, *OFFLINE, f"--user-data-dir={folder}"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.unread = b""
        self.session: dict[str, str] = {}
        self.events: list[Any] = []
        self.count = 0
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")
        self.call("Runtime.enable")
        size = {"width": 1400, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def close(self) -> None:
        self.process.communicate(timeout=PATIENCE_SECONDS)

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "no answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        assert message.get("method") != "Runtime.exceptionThrown", message
        self.events.append(message.get("method"))
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        assert self.process.stdin
        self.count += 1
        message = {"id": self.count, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != self.count:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def open(self, page: Path, fragment: str = "") -> None:
        for url in ("about:blank", page.as_uri() + fragment):
            self.events.clear()
            self.call("Page.navigate", url=url)
            while "Page.loadEventFired" not in self.events:
                self.receive()

    def evaluate(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """Of the elements that have any. A row's cells are joined by spaces."""
        found = self.evaluate(
            f"Array.from(document.querySelectorAll({json.dumps(selector)}), (e) => e.innerText)"
        )
        return [" ".join(text.split()) for text in found if text.strip()]

    def press(self, *keys: str) -> None:
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key * (len(key) == 1))

    def point(self, selector: str, text: str = "", across: float = 0.5) -> dict[str, float]:
        box = self.evaluate(
            f"Array.from(document.querySelectorAll({json.dumps(selector)}))"
            f".find((e) => e.textContent.includes({json.dumps(text)}))"
            ".getBoundingClientRect().toJSON()"
        )
        return {"x": box["x"] + across * box["width"], "y": box["y"] + box["height"] / 2}

    def drag(self, start: dict[str, float], end: dict[str, float]) -> None:
        for kind, place in (("mousePressed", start), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def click(self, selector: str, text: str = "") -> None:
        place = self.point(selector, text)
        self.drag(place, place)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
