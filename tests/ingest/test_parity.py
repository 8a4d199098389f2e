"""The same results, by every way in, are stored as the same rows or meet the same refusal."""

import gzip
import io
import json
from datetime import date
from decimal import Decimal
from html import unescape

import pytest

from app.features.calculator import service as split
from app.features.campaigns.service import create_campaign
from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.ingest.answers import ImportAnswers
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.results import METRICS
from app.records.settings import Goal, Settings
from app.store.campaigns import campaigns_of
from app.store.database import db
from app.store.results import load_results
from app.store.teams import Team
from tests.campaigns import AUTHOR, ad_ids
from tests.features.imports.previews import paste
from tests.readers.reading import cells

COLUMNS = ("start", "end", "ad", *METRICS)
DAY, NEXT_DAY = "2026-03-01", "2026-03-02"
B = (DAY, DAY, "B", 800, 20, 1, 40, 0)
GOOD = {
    "plain": [(DAY, DAY, "A", 900, 40, 5, 100, 700), B],
    "missing is not zero": [(DAY, DAY, "A", 900, None, 0, 100, None), B],
    "fractions": [(DAY, DAY, "A", 900, 40, 2.5, 0.07, 999999999.99), B],
    "a range": [(NEXT_DAY, "2026-03-08", "A", 900, 40, 5, 100, 700), B],
    "a name in another case": [
        (DAY, DAY, "A", 900, 40, 5, 100, 700),
        B,
        (NEXT_DAY, NEXT_DAY, "a", 9, 4, 0, 1, 0),
    ],
}
# Each with the words that name its cause. A file's cells and the API's types are checked as they are read.
BAD = {
    "below zero": (
        [(DAY, DAY, "A", 900, 40, 5, -100, 0), B],
        ("negative", "below zero", "from 0", "between 0"),
    ),
    "half a click": (
        [(DAY, DAY, "A", 900, 40.5, 5, 100, 0), B],
        ("whole number", "fraction", "multiple of 1"),
    ),
    "too large": (
        [(DAY, DAY, "A", 900, 40, 5, 2e12, 0), B],
        ("too large", "1,000,000,000,000", "<= 1000000000000"),
    ),
    "a day inside a range": (
        [(DAY, "2026-03-07", "A", 900, 40, 5, 100, 0), (NEXT_DAY, NEXT_DAY, "A", 9, 4, 0, 1, 0), B],
        ("twice", "both cover", "overlap"),
    ),
    "far ahead": ([(DAY, "2072-03-01", "A", 900, 40, 5, 100, 0), B], ("too far ahead",)),
}


class Ways:
    """Each takes rows, and returns the results that they became or the message that refused them."""

    def __init__(self, team, editor, key, monkeypatch):
        self.team, self.editor, self.key, self.monkeypatch = team, editor, key, monkeypatch

    def campaign(self):
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(200), currency="EUR")
        return create_campaign(self.team.id, AUTHOR, "Shop", settings, ads=[Ad("A"), Ad("B")])

    @staticmethod
    def text(rows):
        lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
        return "\n".join([",".join(COLUMNS), *lines])

    def grid(self, rows):
        campaign = self.campaign()
        for start, end, name, *figures in rows:
            length, ad = (
                (date.fromisoformat(end) - date.fromisoformat(start)).days + 1,
                ad_ids(campaign)[name.upper()],
            )
            typed = {
                f"{metric}-{ad}": f"{value:f}"
                for metric, value in zip(METRICS, figures, strict=True)
                if value is not None
            }
            page = self.editor.post(
                f"/campaigns/{campaign.id}/results", data={"start": start, "length": length} | typed
            )
            if page.status_code >= 400:
                return unescape(page.text)
        return load_results(campaign)

    def file(self, rows):
        campaign = self.campaign()
        page = paste(self.editor, campaign, self.text(rows))
        if page.form.action:
            page = page.confirm()
        return load_results(campaign) if campaign.version > 1 else page.text

    def api(self, rows):
        campaign = self.campaign()
        body = {"results": [dict(zip(COLUMNS, row, strict=True)) for row in rows]}
        answer = self.key.post(f"campaigns/{campaign.id}/results", json=body)
        return load_results(campaign) if answer.status_code == 200 else answer.json["message"]

    def download(self, rows):
        ids, periods, results = ad_ids(self.campaign()), {}, []
        for start, end, name, *figures in rows:
            days = tuple(date.fromisoformat(day).toordinal() for day in (start, end))
            millionths = [-1 if value is None else int(Decimal(str(value)) * 10**6) for value in figures]
            results.append([periods.setdefault(days, len(periods) + 1), ids[name.upper()], 1, *millionths])
        *lines, end = map(json.loads, gzip.decompress(b"".join(write_download(self.team.id))).splitlines())
        lines.append(
            {
                "line": "periods",
                "rows": [[at, {"first": first, "last": last}] for (first, last), at in periods.items()],
            }
        )
        content = "\n".join(map(json.dumps, [*lines, {"line": "results", "rows": results}, end])).encode()
        db.session.add(other := Team(name="Elsewhere"))
        db.session.commit()
        try:
            load_download(other, AUTHOR, io.BytesIO(content))
        except Refusal as refusal:
            return str(refusal)
        return load_results(campaigns_of([other.id])[0])

    def calculator(self, rows):
        def accept(results, *_):
            raise Accepted(results)

        self.monkeypatch.setattr(split, "_calculate", accept)
        try:
            split.from_text(self.text(rows), ImportAnswers(), split.Wishes())
        except Refusal as refusal:
            return str(refusal)
        except Accepted as accepted:
            return accepted.args[0]


class Accepted(Exception):
    """Carries the results that the calculator would work on."""


WAYS = ("grid", "file", "api", "download", "calculator")
# The calculator has no calendar, and a download must bring back whatever was once stored.
TIMELESS = ("download", "calculator")


@pytest.fixture
def ways(team, editor, writing_key, monkeypatch):
    return Ways(team, editor, writing_key, monkeypatch)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("case", GOOD)
def test_good_results_become_the_same_rows(ways, way, case):
    expected = {
        (name.upper(), "..".join(dict.fromkeys((start, end))), metric): value
        for start, end, name, *figures in GOOD[case]
        for metric, value in zip(METRICS, figures, strict=True)
        if value is not None
    }
    results = getattr(ways, way)(GOOD[case])
    assert not isinstance(results, str), results
    assert {(name.upper(), *rest): value for (name, *rest), value in cells(results).items()} == expected
    assert len(results.ads) == 2


@pytest.mark.parametrize(
    ("way", "case"),
    [(way, case) for way in WAYS for case in BAD if not (case == "far ahead" and way in TIMELESS)],
)
def test_bad_results_are_refused_for_the_same_cause(ways, way, case):
    rows, causes = BAD[case]
    message = getattr(ways, way)(rows)
    assert isinstance(message, str)
    assert any(cause in message for cause in causes), message[-900:]
