"""A real VS Code, as code-server, with the packaged extension installed."""

import json
import re
import shutil
import subprocess
import zipfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import team
from tests.support.browser import Tab
from tests.support.machine import eventually, lacking
from tests.support.user import write

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    # Panels, terminals and web views take the focus whenever they happen to be ready.
    "workbench.quickOpen.closeOnFocusLost": False,
    "editor.quickSuggestions": {"strings": False},
    "git.enabled": False,
    "terminal.integrated.gpuAcceleration": "off",
    "extensions.ignoreRecommendations": True,
}


class Window(Tab):
    @property
    def box(self):
        return self.page.locator(".quick-input-box input")

    def command(self, title):
        self.page.keyboard.press("F1")
        expect(self.box).to_have_value(">")
        self.box.fill(f">{title}")
        entry = self.page.locator(".quick-input-list:visible").get_by_text(title, exact=True)
        entry.first.click()
        expect(entry).to_have_count(0)

    def answer(self, prompt, text=None):
        """Wait for a quick input that says `prompt`, and accept it."""
        expect(self.page.locator(".quick-input-widget:visible")).to_contain_text(prompt)
        if text is not None:
            self.box.fill(text)
        self.box.press("Enter")

    def pick(self, label):
        self.page.locator(".quick-input-list").get_by_text(label, exact=True).click()

    def is_told(self, text):
        expect(self.page.locator(".notification-list-item").filter(has_text=text).first).to_be_visible()

    def output_has(self, text):
        expect(self.page.locator(".output-view .view-lines")).to_contain_text(text)

    def row(self, name):
        return self.page.get_by_role("treeitem").filter(has=self.page.get_by_text(name, exact=True)).first

    def act(self, name, action):
        self.row(name).hover()
        self.row(name).get_by_role("button", name=action).click()

    @property
    def studio(self):
        return self.page.frame_locator("iframe.webview").frame_locator("#active-frame")


def idle_model(folder):
    """The Chat panel calls no participant unless the editor has a model of its own, which ours never asks."""
    manifest = {"name": "model", "publisher": "tests", "version": "1.0.0", "engines": {"vscode": "^1.104.0"}}
    manifest |= {"main": "main.js", "activationEvents": ["*"], "enabledApiProposals": ["chatProvider"]}
    manifest["contributes"] = {"languageModelChatProviders": [{"vendor": "copilot", "displayName": "Idle"}]}
    model = {"id": "idle", "name": "Idle", "family": "idle", "version": "1", "capabilities": {}, "isDefault": True}
    provider = f"{{provideLanguageModelChatInformation: () => [{json.dumps(model)}]}}"
    main = f"exports.activate = () => require('vscode').lm.registerLanguageModelChatProvider('copilot', {provider})"
    with zipfile.ZipFile(folder / "model.vsix", "w") as package:
        package.writestr("extension/package.json", json.dumps(manifest))
        package.writestr("extension/main.js", main)
    return folder / "model.vsix"


@pytest.fixture(scope="module")
def program():
    found = shutil.which("code-server", path=ROOT / ".tools/code-server/bin") or shutil.which("code-server")
    return found or lacking("code-server")


@pytest.fixture(scope="module")
def extensions(program, tmp_path_factory):
    folder, package = tmp_path_factory.mktemp("extensions"), ROOT / "vscode/minionry.vsix"
    environment = {"PATH": f"{Path(program).parent}:/usr/bin:/bin", "HOME": str(tmp_path_factory.mktemp("home"))}
    installs = ["--install-extension", package, "--install-extension", idle_model(tmp_path_factory.mktemp("model"))]
    subprocess.run([program, "--extensions-dir", folder, *installs], env=environment, check=True)
    return folder


@pytest.fixture
def code(program, extensions, browser, user, tmp_path):
    """Open a folder, or a .code-workspace file, or nothing, as a user whose daemon is not running."""
    team.with_settings(user)
    (installed := Path(user.env["HOME"], ".local/bin")).mkdir(parents=True)
    (installed / "minionry").symlink_to(user.command()[-1])

    @contextmanager
    def opened(path=None, settings=None):
        data, log = tmp_path / "code-data", tmp_path / "code.log"
        write(data, {"User/settings.json": json.dumps(SETTINGS | (settings or {}))})
        options = ["--auth", "none", "--bind-addr", "127.0.0.1:0", "--user-data-dir", data]
        options += ["--enable-proposed-api", "tests.model"]
        options += [f"--disable-{each}" for each in ("telemetry", "update-check", "workspace-trust", "proxy")]
        environment = user.env | {"PATH": f"{Path(program).parent}:{user.env['PATH']}", "EXTENSIONS_GALLERY": "{}"}
        with log.open("w") as output:
            server = psutil.Popen([program, "--extensions-dir", extensions, *options], env=environment, stdout=output)
        try:
            address = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+/", log.read_text()))[0]
            query = f"{'folder' if path.is_dir() else 'workspace'}={quote(str(path))}" if path else "ew=true"
            with browser.new_context(viewport={"width": 1500, "height": 900}) as context:
                window = Window(context.new_page())
                window.page.goto(f"{address}?{query}")
                expect(window.page.get_by_role("tab", name="Minionry")).to_be_visible(timeout=60_000)
                try:
                    yield window
                finally:
                    window.page.screenshot(path=tmp_path / "last.png")
        finally:
            for process in [*server.children(recursive=True), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()

    with ExitStack() as windows:
        yield lambda *arguments, **options: windows.enter_context(opened(*arguments, **options))
