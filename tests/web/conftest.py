import shutil
import socket
import subprocess

import pytest
from marionette_driver.marionette import Marionette

from tests.conftest import needs
from tests.support.servers import ADMIN_KEY


@pytest.fixture
def page(local, browser):
    """Of the dashboard, signed in as the admin."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.goto(f"{local.url}/dashboard/signin#{ADMIN_KEY}")
    page.get_by_role("heading", name="Studies").wait_for()
    yield page
    page.context.close()
    assert faults == []


@pytest.fixture
def firefox(tmp_path):
    """Playwright drives only its own build, so this uses Mozilla's driver."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    needs(program, "Firefox")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    settings = {"marionette.port": port, "browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    (tmp_path / "user.js").write_text("".join(f"user_pref({name!r}, {value!r});" for name, value in settings.items()))
    command = [program, "--headless", "--marionette", "--remote-allow-system-access", "--profile", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            driver = Marionette(port=port)
            driver.raise_for_port(timeout=60)
            driver.start_session()
            yield driver
        finally:
            process.terminate()
