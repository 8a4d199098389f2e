"""Reads a page's forms as a browser would, so that tests send what users send."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self.invalid, self.select, self.textarea = {}, set(), None, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if "aria-invalid" in given:
            self.invalid.add(name)
        if tag == "input" and name and (given.get("type") not in ("checkbox", "radio") or "checked" in given):
            self.values[name] = given.get("value", "")
        elif tag == "select":
            self.select = name
        elif tag == "option" and ("selected" in given or self.select not in self.values):
            self.values[self.select] = given.get("value", "")
        self.textarea = name if tag == "textarea" else None

    def handle_data(self, data):
        if self.textarea:
            self.values[self.textarea], self.textarea = data.strip(), None


def _parse(response):
    parser = _Fields()
    parser.feed(response.text)
    return parser


def fields(response):
    """Every field on the page with its value, but for the CSRF token and the form's ID."""
    values = _parse(response).values.items()
    return {name: value for name, value in values if name not in ("csrf_token", "form_id")}


def marked(response):
    """The names of the fields that are marked as wrong."""
    return _parse(response).invalid
