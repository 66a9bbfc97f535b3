"""Uses the labelling page as a person does, and its server as the page does."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait


def until(condition, seconds=30):
    return WebDriverWait(None, seconds, 0.02).until(lambda _: condition())


class Client:
    def __init__(self, address):
        self.parts = urlsplit(address)

    def request(self, path, body=None, **headers):
        """Return the status and the bytes. A header that is given as None is left out."""
        headers = {"Origin": f"http://{self.parts.netloc}"} | headers
        connection = HTTPConnection(self.parts.netloc)
        path = path if path.startswith("/") else self.parts.path + path
        sent = {key: value for key, value in headers.items() if value}
        connection.request("GET" if body is None else "POST", path, body, sent)
        response = connection.getresponse()
        answer = response.status, response.read()
        connection.close()
        return answer

    def __call__(self, call, **given):
        return json.loads(self.request(f"api/{call}", json.dumps(given))[1])

    def save(self, file, boxes):
        """Save boxes, each as [class, box or None, row or None], in place of what ``labels`` gave."""
        start = {"name": file["name"], "version": file["version"], "source": file["source"] or ""}
        return self("save", **start, unchecked_from=0, boxes=boxes)

    def check(self, index):
        file = self("labels", index=index)
        return self.save(file, [[int(box[0]), None, row] for row, box in enumerate(file["rows"])])

    def wait(self):
        until(lambda: not self("status")["work"])

    def suspects(self):
        until(lambda: self("suspects")["search"])
        return self("suspects")["suspects"]


class Page:
    def __init__(self, browser, address):
        self.browser = browser
        browser.get(address)
        until(lambda: self.text("name") or self.text("blank"))

    def text(self, element_id):
        return self.browser.execute_script(f"return document.getElementById('{element_id}').innerText")

    def shows(self, element_id, text):
        until(lambda: text in self.text(element_id))

    def frame(self):
        self.browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def saved(self):
        self.frame()
        until(lambda: self.text("saving") == "Saved")

    def press(self, keys, held=None):
        actions = ActionChains(self.browser)
        (actions.key_down(held).send_keys(keys).key_up(held) if held else actions.send_keys(keys)).perform()
        self.frame()

    def click(self, text):
        self.browser.find_element("xpath", f"//button[contains(., '{text}')]").click()
        self.frame()

    def mouse(self, kind, place, **more):
        event = {"type": f"mouse{kind}", "x": float(place[0]), "y": float(place[1]), "button": "left"}
        self.browser.execute_cdp_cmd("Input.dispatchMouseEvent", event | {"clickCount": 1} | more)

    def drag(self, start, end, button="left"):
        for kind, place in ("Pressed", start), ("Moved", end), ("Released", end):
            self.mouse(kind, place, button=button)
        self.frame()

    def touch(self, *steps):
        """Each step has the places of all the fingers."""
        for kind, places in ("Start", steps[0]), *(("Move", each) for each in steps[1:]), ("End", []):
            points = [{"x": float(x), "y": float(y), "id": number} for number, (x, y) in enumerate(places)]
            self.browser.execute_cdp_cmd(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        self.frame()

    def red_patch(self):
        """Return two corners of the red pixels on the screen, as someone who looks at it finds them."""
        self.frame()
        return self.browser.execute_script(
            """
            const canvas = document.getElementById("photo"), {left, top} = canvas.getBoundingClientRect();
            const {data, width} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            let [x0, y0, x1, y1] = [1e9, 1e9, 0, 0];
            for (let i = 0; i < data.length / 4; i++) {
              if (data[4 * i] - data[4 * i + 2] < 128) continue;
              const x = i % width, y = Math.floor(i / width);
              [x0, y0, x1, y1] = [Math.min(x0, x), Math.min(y0, y), Math.max(x1, x + 1), Math.max(y1, y + 1)];
            }
            return [[left + x0, top + y0], [left + x1, top + y1]];
            """
        )
