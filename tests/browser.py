"""Headless Chromium, which is told to reach nothing but the pages that it is given."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)


@contextmanager
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    offline = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "no-proxy-server", "disable-sync"
    for flag in (
        *FLAGS.split(),
        *offline,
        "disable-dev-shm-usage",
        "window-size=1400,1000",
        *["no-sandbox"] * as_root,
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
