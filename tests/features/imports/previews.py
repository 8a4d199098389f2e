"""Goes through the import's pages as a browser without scripts would."""

import io
import re
import zipfile
from html import unescape
from html.parser import HTMLParser

from werkzeug.datastructures import MultiDict

HEADER = "date,ad,spend,conversions"


def table(*lines):
    return "\n".join(lines).encode()


def zipped(method=zipfile.ZIP_DEFLATED, **members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def parts(files):
    return [(io.BytesIO(content), name) for name, content in files.items()]


class _Form(HTMLParser):
    """What the page's first form with the class `import` would send."""

    def __init__(self):
        super().__init__()
        self.values, self.action, self.select, self.is_inside = MultiDict(), None, None, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.is_inside = "import" in given.get("class", "").split()
            self.action = given["action"] if self.is_inside else self.action
        elif not self.is_inside:
            return
        elif tag == "input" and (given.get("type") not in ("checkbox", "radio") or "checked" in given):
            self.values.add(given["name"], given.get("value", ""))
        elif tag == "select":
            self.select = given["name"]
        elif tag == "option" and ("selected" in given or self.select not in self.values):
            self.values[self.select] = given["value"]


class Page:
    def __init__(self, client, response):
        self.client, self.response, self.status = client, response, response.status_code
        self.form = _Form()
        self.form.feed(response.text)
        self.text = " ".join(unescape(re.sub(r"<[^>]+>", " ", response.text)).split())

    @property
    def question(self):
        asked = re.search(r'question">.*?<legend>(.*?)</legend>', self.response.text, re.DOTALL)
        return asked and unescape(asked[1])

    def send(self, changes=(), **more):
        values = self.form.values.copy()
        for name, value in (dict(changes) | more).items():
            values.setlist(name, value if isinstance(value, list) else [value])
        return Page(self.client, self.client.post(self.form.action, data=values, follow_redirects=True))

    def confirm(self, **changes):
        return self.send(confirm="", **changes)


def _bring(client, campaign, **data):
    address = f"/campaigns/{campaign.id}/imports" if campaign else "/campaigns/import"
    return Page(client, client.post(address, data=data, follow_redirects=True))


def paste(client, campaign, *lines):
    return _bring(client, campaign, text="\n".join(lines))


def drop(client, campaign, files):
    """`files` holds each one's content by its name. Without a campaign, they are to start one."""
    return _bring(client, campaign, file=parts(files))
