"""Headless Chromium, driven through its DevTools pipe, so that no port is opened."""

import contextlib
import json
import os
import shutil
import subprocess
import time

import pytest

_FLAGS = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
_FLAGS += " --disable-sync --hide-scrollbars --remote-debugging-pipe" + " --no-sandbox" * (os.geteuid() == 0)


class Tab:
    """One page, offline. `events` has all that the browser has reported since the page was opened."""

    def __init__(self, process):
        self._process, self._unread, self._count, self._session, self.events = process, b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in "Network", "Runtime":
            self.call(f"{domain}.enable")
        self.call(
            "Network.emulateNetworkConditions", offline=True, latency=0, downloadThroughput=-1, uploadThroughput=-1
        )

    def call(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._count:
            self.events.append(reply)
        return reply["result"]

    def open(self, path, width, height=844):
        self.call("Page.navigate", url="about:blank")
        self.events.clear()
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=width < 600
        )
        self.call("Page.navigate", url=path.resolve().as_uri())
        self.until("location.protocol == 'file:' && document.readyState == 'complete'")

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def until(self, expression):
        deadline = time.monotonic() + 60
        while not self.value(f"Boolean({expression})"):
            assert time.monotonic() < deadline, expression
            time.sleep(0.05)

    def requests(self):
        """The addresses that the page has asked for, besides its own and those of what it embeds."""
        asked = [e["params"]["request"]["url"] for e in self.events if e.get("method") == "Network.requestWillBeSent"]
        return [
            url
            for url in asked
            if not url.startswith(("data:", "blob:", "about:", self.value("location.href").split("#")[0]))
        ]

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1(1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextlib.contextmanager
def chromium(profile):
    program = shutil.which("chromium") or pytest.skip("Chromium is not on the PATH")
    # Chromium reads commands from descriptor 3, and replies on 4.
    command = [
        "sh",
        "-c",
        'exec "$@" 3<&0 4>&1 >/dev/null',
        "sh",
        program,
        *_FLAGS.split(),
        f"--user-data-dir={profile}",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
