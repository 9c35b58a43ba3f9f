"""A tab of Chromium or of Firefox, with the same methods."""

import json
import time

from selenium.webdriver import ActionChains, Keys


class Tab:
    """What a reader does, alike in both browsers."""

    def ids(self):
        return self.texts("article h3")

    def texts(self, selector):
        return self.read(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => node.textContent)")

    def status(self):
        return self.texts("#showing")[0]

    def open_anew(self, url):
        self.open("about:blank")
        self.open(url)

    def wait_for(self, selector, words):
        deadline = time.monotonic() + 20
        while words not in " ".join(self.texts(selector)):
            assert time.monotonic() < deadline, self.texts(selector)
            time.sleep(0.05)


class ChromiumTab(Tab):
    def __init__(self, page):
        self.open, self.back, self.read, self.type = page.goto, page.go_back, page.evaluate, page.fill
        self.page = self.frame = page
        self.reload, self.write, self.press = page.reload, page.keyboard.type, page.keyboard.press

    def download(self, key):
        with self.page.expect_download() as download:
            self.press(key)
        return download.value.path()

    def click(self, selector):
        self.frame.locator(selector).first.click()

    def choose(self, selector, label):
        self.page.select_option(selector, label=label)

    def enter_frame(self):
        self.frame = self.page.frames[1]
        self.read = self.frame.evaluate


class FirefoxTab(Tab):
    def __init__(self, driver, downloads):
        self.open, self.back, self.reload, self.driver = driver.get, driver.back, driver.refresh, driver
        self.downloads = downloads

    def write(self, text):
        ActionChains(self.driver).send_keys(text).perform()

    def press(self, key):
        self.write({"Enter": Keys.ENTER, "ArrowLeft": Keys.LEFT, "ArrowRight": Keys.RIGHT}.get(key, key))

    def download(self, key):
        before, deadline = set(self.downloads.iterdir()), time.monotonic() + 20
        self.press(key)
        while not (
            new := [path for path in self.downloads.glob("*.jsonl") if path not in before and path.read_bytes()]
        ):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return new[0]

    def read(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def type(self, selector, text):
        (field := self.driver.find_element("css selector", selector)).clear()
        field.send_keys(text)

    def choose(self, selector, label):
        options = self.driver.find_elements("css selector", f"{selector} option")
        next(option for option in options if option.text == label).click()

    def enter_frame(self):
        self.driver.switch_to.frame(0)
