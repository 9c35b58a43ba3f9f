"""Headless Firefox, through Selenium and geckodriver. Playwright drives only its own build of Firefox."""

import os
import shutil
import socket
from contextlib import contextmanager

import pytest
from selenium import webdriver


@contextmanager
def firefox(downloads):
    binary, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("firefox or geckodriver is not on PATH")
    with socket.socket() as closed:
        # No name resolves, and all but loopback goes to a proxy that never listens, so no other host is reached.
        closed.bind(("127.0.0.1", 0))
        proxy = {"type": 1, "failover_direct": False, "allow_bypass": False}
        for scheme in ("http", "ssl"):
            proxy |= {scheme: "127.0.0.1", f"{scheme}_port": closed.getsockname()[1]}
        preferences = {f"network.proxy.{name}": value for name, value in proxy.items()}
        preferences |= {"network.dns.disabled": True, "network.trr.mode": 5}
        preferences |= {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
        preferences |= {"browser.download.alwaysOpenPanel": False}
        options = webdriver.FirefoxOptions()
        options.binary_location = binary
        options.add_argument("-headless")
        for name, value in preferences.items():
            options.set_preference(name, value)
        # With the driver's path given, Selenium downloads nothing and reports nothing.
        with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
            browser.set_window_size(1280, 900)
            yield browser
