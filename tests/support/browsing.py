"""Fill in the hosted pages as a respondent would."""

import httpx
from bs4 import BeautifulSoup

from tests.support.servers import ADMIN_KEY

AXE = "/axe-core@4.10.3/axe.min.js"
# Answers every question on the page at random, with the events that a hand would cause.
FILL = """(seed) => {
  const random = () => (seed = (seed * 48271 + 11) % 2147483647) / 2147483647;
  const pick = (list) => (random(), list[Math.floor(random() * list.length)]);
  const type = (field, text) => { field.value = text; field.dispatchEvent(new Event("input", { bubbles: true })); };
  for (const question of document.querySelectorAll("fieldset")) {
    const all = (selector) => [...question.querySelectorAll(selector)];
    const choice = pick(all("[type=radio], [type=checkbox]"));
    if (choice && !choice.checked) choice.click();
    all("[data-beside]").filter((each) => each.dataset.beside === choice?.value).forEach((each) => type(each, "Mine"));
    all("[data-rank]").forEach((each, place) => type(each, place + 1));
    all("[data-amount]").forEach((each, place) => type(each, place ? 0 : all("output")[0].dataset.total));
    all("textarea, .line").forEach((each) => type(each, "I use words of my own. ".repeat(10).trim()));
    for (const box of all(".amount:not([data-amount])")) {
      const [low, high] = all("small").at(-1).textContent.match(/-?[\\d.]+/g).map(Number);
      type(box, pick([high, Math.round((low + high) / 2), Math.round(low + (high - low) / 4)]));
    }
  }
  return [...document.querySelectorAll("form[data-page] [name^='answers.']")].map((each) => each.name.slice(8));
}"""


def press(page, name="Continue"):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def pages_of(page, url, seed=1):
    """Takes the survey, and yields the names of each page's fields before going on."""
    page.goto(url)
    press(page, "start")
    for step in range(200):
        if not page.locator("form[data-page]").count():
            return
        assert not page.locator(".summary").count(), page.locator(".summary").inner_text()
        yield list(dict.fromkeys(page.evaluate(FILL, 1000 * seed + step + 1)))
        press(page)
    raise AssertionError("the survey has no end")


def faults(page, npm_file):
    """What axe finds, and whether the page is wider than the window."""
    page.evaluate(npm_file(AXE).decode() + "; 0")
    found = page.evaluate("axe.run().then((r) => r.violations.map((v) => `${v.id}: ${v.nodes[0].html}`))")
    return found + ["too wide"] * page.evaluate("document.documentElement.scrollWidth > innerWidth")


class Browser:
    """One with cookies and no scripts."""

    def __init__(self, service, study, person="r", **query):
        self.http = httpx.Client(base_url=service.url, params={"respondent_id": person} | query)
        self.path = f"/s/{study.id}"

    def _land(self, response):
        """Redirects are followed only within the service."""
        self.exit = response.headers.get("location", "")
        if self.exit and not self.exit.startswith("http"):
            return self.open()
        self.status, self.page = response.status_code, BeautifulSoup(response.text, "html.parser")
        self.text = self.page.get_text(" ")
        return self

    def open(self):
        return self._land(self.http.get(self.path))

    def post(self, fields):
        return self._land(self.http.post(self.path, data=fields))

    def signed_in(self, key=ADMIN_KEY):
        self.http.cookies.update(httpx.post(self.http.base_url.join("/dashboard/signin"), data={"key": key}).cookies)
        return self

    def start(self, **fields):
        return self.open().post({"consent": "yes"} | fields)

    @property
    def hidden(self):
        return {each["name"]: each["value"] for each in self.page.select("[type=hidden]")}

    @property
    def filled(self):
        """What the page's own fields hold, by question."""
        boxes = self.page.select("[checked], input:not([type])")
        found = {each["name"]: each["value"] for each in boxes} | {
            e["name"]: e.text for e in self.page.select("textarea")
        }
        return {name.removeprefix("answers."): value for name, value in found.items() if value}

    def back(self):
        assert self.page.select("button[name=back]"), "the page has no Back button"
        return self.post(self.hidden | {"back": "1"})

    def answer(self, **said):
        return self.post(self.hidden | {f"answers.{name}": value for name, value in said.items()})
