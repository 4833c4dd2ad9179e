"""The dashboard in headless Chromium, which shares the cores with the daemon and has no GPU.

python -m benchmarks.dashboard
"""

import json
import statistics
import time
from typing import Any

from playwright.sync_api import Browser, Page

from benchmarks.harness import STAND_IN, Bench, bench, chromium

_MINIONS, _MESSAGES, _TASKS = 200, 10_000, 200
# Resolves in the frame that shows the text, with the time since the navigation began and the time of day.
_SHOWN = """([selector, text]) => window.shown = new Promise((resolve) => (function look() {
    const found = [...document.querySelectorAll(selector)].some((element) => element.textContent.includes(text));
    if (found) resolve([performance.now(), Date.now()]); else requestAnimationFrame(look);
})())"""
_FRAMES = """() => { window.frames_ = []; let last = performance.now();
    (function tick(now) { frames_.push(now - last); last = now; requestAnimationFrame(tick); })(last); }"""


class _Scene:
    def __init__(self, b: Bench, browser: Browser) -> None:
        b.home.mkdir()
        (b.home / "config.toml").write_text(f'default_agent = "a"\n[agents.a]\ncommand = {STAND_IN}\n')
        self.b, self.browser, self.project, self.http = b, browser, b.small_repository("project"), b.http()

    def post(self, route: str, **body: Any) -> Any:
        return self.http.post(f"/api/{route}", json={"project": str(self.project), **body}).raise_for_status().json()

    def turn(self, minion: str, text: str) -> None:
        self.http.get(f"/api/turns/{self.post(f'minions/{minion}/send', text=text)['turn']}?wait=600")

    def open(self, title: str, page_path: str, selector: str, text: str) -> Page:
        """Five times, each in a browser profile with an empty cache."""
        paints, shown = [], []
        for round in range(5):
            page = self.browser.new_context(viewport={"width": 1400, "height": 900}).new_page()
            link = self.b.minionry(self.project, "up", "--no-browser")["link"]
            page.goto(link.replace("?", f"{page_path}?"), wait_until="commit")
            shown.append(page.evaluate(_SHOWN, [selector, text])[0])
            page.wait_for_timeout(500)
            paints.append(page.evaluate("performance.getEntriesByName('first-contentful-paint')[0].startTime"))
            if round < 4:
                page.context.close()
        print(f"{title}: first paint {statistics.median(paints):.0f} ms, content {statistics.median(shown):.0f} ms")
        return page

    def latency(self, title: str, page: Page, selector: str, kind: str, route: str, field: str, value: str) -> None:
        delays = []
        for number in range(30):
            word = f"probe{number}x"
            page.evaluate(f"(given) => void ({_SHOWN})(given)", [selector, word])
            after = self.http.get("/api/minions/m0/transcript", params={"project": str(self.project)}).json()[-1]["id"]
            self.post(route, **{field: value + word})
            seen = page.evaluate("shown")[1]
            events = self.http.get("/api/events", params={"after": after}).json()
            stored = next(each["time"] for each in events if each["kind"] == kind and word in json.dumps(each["data"]))
            delays.append(seen - stored * 1000)
            time.sleep(0.15)
        print(
            f"{title}: from the event to the screen {statistics.median(delays):.0f} ms, at worst {max(delays):.0f} ms"
        )


def _frames(title: str, page: Page, wheel: int) -> None:
    page.mouse.move(700, 400)
    page.evaluate(_FRAMES)
    for _ in range(120):
        page.mouse.wheel(0, wheel)
        page.wait_for_timeout(16)
    frames = page.evaluate("frames_")[2:]
    middle, slow = statistics.median(frames), statistics.quantiles(frames, n=20)[-1]
    print(f"{title}: a frame {middle:.0f} ms, 95th percentile {slow:.0f} ms")
    page.context.close()


def measure(scene: _Scene) -> None:
    first = scene.post("minions", name="m0")["id"]
    _frames("baseline, one minion, scrolling", scene.open("one minion", "", ".row", "m0"), 60)
    for number in range(1, _MINIONS):
        scene.post("minions", name=f"m{number}", worktree=True)
    page = scene.open(f"{_MINIONS} minions in worktrees", "", ".row", f"m{_MINIONS - 1}")
    page.wait_for_timeout(2000)
    scene.latency("a new minion among them", page, ".row a", "minion.created", "minions", "name", "")
    _frames("scrolling them", page, 60)

    for start in range(0, _MESSAGES // 2, 50):
        scene.turn("m0", "\n".join(f"think about {n}\nsay **Step {n}** is `done`." for n in range(start, start + 50)))
    page = scene.open(f"{_MESSAGES:,} messages", f"/minions/{first}", ".markdown", f"Step {_MESSAGES // 2 - 1}")
    scene.latency("a new message after them", page, ".markdown", "minion.text", "minions/m0/send", "text", "say ")
    _frames("scrolling back", page, -120)

    tasks = [
        {"id": f"t{n}", "agent": "shell", "prompt": "sleep 1", "dependencies": [f"t{n - 10}", f"t{n - 9}"] * (n > 9)}
        for n in range(_TASKS)
    ]
    running = scene.post("execute-workflow", tasks=tasks, jobs=2)["executionId"]
    page = scene.open(f"a running workflow of {_TASKS} tasks", f"/studio/{running}", ".card", "pending")
    _frames("zooming into it", page, -8)
    scene.post(f"cancel-execution/{running}")


if __name__ == "__main__":
    with bench() as scratch, chromium(scratch) as browser:
        measure(_Scene(scratch, browser))
