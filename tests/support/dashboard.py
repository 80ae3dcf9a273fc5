"""The dashboard's forms, as a browser without scripts sends them."""

from bs4 import BeautifulSoup

from tests.support.servers import ADMIN_KEY
from tests.support.studies import signed_in


class Pages:
    def __init__(self, service, study, key=ADMIN_KEY):
        (self.http, self.token), self.path = signed_in(service, key), f"/dashboard/studies/{study.id}"

    def read(self, page="", **params):
        return self._parsed(self.http.get(self.path + page, params=params or None))

    def _parsed(self, response):
        self.status, self.page = response.status_code, BeautifulSoup(response.text, "html.parser")
        return " ".join(self.page.get_text(" ").split())

    def post(self, page="", files=None, **fields):
        return self._parsed(self.http.post(self.path + page, data=self.token | fields, files=files))

    def fields(self):
        """What the last page's main form holds."""
        found = {}
        for each in self.page.select_one("main form").select("input, textarea, select"):
            if each.name == "select":
                found[each["name"]] = (each.select_one("[selected]") or each.option)["value"]
            elif each.get("type") != "checkbox" or each.has_attr("checked"):
                found[each["name"]] = each.text if each.name == "textarea" else each.get("value", "on")
        return found

    def save(self, page, edits):
        self.read(page)
        return self.post(page, **{name: value for name, value in (self.fields() | edits).items() if value is not None})
