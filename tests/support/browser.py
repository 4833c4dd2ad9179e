"""The system's Chromium, and a tab of it that notices whatever goes wrong in the dashboard."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.machine import lacking

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
# The first has no windows of its own to draw, and takes half the time.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium(home):
    found = next(filter(None, map(shutil.which, PROGRAMS)), None)
    with sync_playwright() as playwright:
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}
        browser = playwright.chromium.launch(
            executable_path=found or lacking("chromium"), args=OFFLINE, env=environment
        )
        yield browser
        browser.close()


class Tab:
    """A page, with the words that a user would use for its parts."""

    def __init__(self, page):
        self.page = page
        page.set_default_timeout(PATIENCE_MS)
        self.faults, self.requests = [], []
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: self.requests.append(request.url))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def dialog(self, name):
        return self.page.get_by_role("dialog", name=name)

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def go(self, name):
        self.page.get_by_role("navigation").get_by_role("link", name=name, exact=True).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(name)

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def choose(self, field, option):
        self.field(field).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        # The focus comes back a moment later, and would take with it whatever is typed elsewhere meanwhile.
        expect(self.field(field).and_(self.page.locator(":focus, :disabled"))).to_be_attached()

    def menu(self, button, item):
        self.button(button).click()
        self.page.get_by_role("menuitem", name=item).first.click()
        expect(self.page.locator("[role=menu]")).to_have_count(0)  # while it fades, its button would not open it

    def confirm(self, action):
        self.page.get_by_role("dialog").get_by_role("button", name=action, exact=True).click()

    def is_accessible(self):
        """No serious finding of axe's. One that passes is only something fading in or out."""
        finite = "document.getAnimations().every(a => a.effect.getTiming().iterations > 1 || a.playState != 'running')"
        self.page.evaluate(AXE.read_text())
        for _ in range(3):
            while not self.page.evaluate(finite):
                self.page.wait_for_timeout(50)
            serious = [
                (each["id"], node["html"][:200], node["failureSummary"])
                for each in self.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
                for node in each["nodes"]
                if each["impact"] in ("serious", "critical")
            ]
            if not serious:
                return
        raise AssertionError("\n".join(map(str, serious)))
