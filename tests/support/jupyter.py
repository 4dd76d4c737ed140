"""JupyterLab on loopback, and Chromium in front of it. Neither looks for news or updates."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from support.processes import ROOT, free_port, program, until

CHROMIUM = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
}


class Lab:
    def __init__(self, browser, folder, url, token):
        self.folder, self._browser, self._url, self._token = folder, browser, url, token

    @contextmanager
    def page(self, name, width=1300, height=1400):
        """Open a file in JupyterLab, or with None an empty page."""
        context = self._browser.new_context(viewport={"width": width, "height": height})
        try:
            page = context.new_page()
            page.set_default_timeout(120_000)
            if name:
                page.goto(f"{self._url}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={self._token}")
            yield page
        finally:
            context.close()


@contextmanager
def jupyterlab(home):
    """Start it as the manual says, in a copy of the notebooks and the manual."""
    from playwright.sync_api import sync_playwright

    chromium, port, token = program("chromium"), free_port(), secrets.token_hex()
    for name in ("notebooks", "docs"):
        shutil.copytree(ROOT / name, (folder := home / "checkout") / name)
    for plugin, values in SETTINGS.items():
        path = home / "config/lab/user-settings" / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"),
        *("--ip=127.0.0.1", f"--port={port}", "--port-retries=0", f"--IdentityProvider.token={token}"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LanguageServerManager.autodetect=False",
        *re.search(r"jupyter lab([^`#\n]*)", (ROOT / "docs/notebooks.md").read_text("utf-8"))[1].split(),
    ]
    own = {"JUPYTER_CONFIG_DIR": "config", "JUPYTER_DATA_DIR": "data", "IPYTHONDIR": "ipython"}
    env = os.environ | {name: str(home / place) for name, place in own.items()}
    url = f"http://127.0.0.1:{port}"
    with (home / "log").open("w") as log, subprocess.Popen(command, cwd=folder, env=env, stderr=log) as server:
        try:
            until(lambda: _answers(url), 300)
            with sync_playwright() as playwright:
                yield Lab(playwright.chromium.launch(executable_path=chromium, args=CHROMIUM), folder, url, token)
        finally:
            server.terminate()


def _answers(url):
    try:
        return httpx.get(f"{url}/api", trust_env=False).is_success
    except httpx.TransportError:
        time.sleep(0.2)
        return False
