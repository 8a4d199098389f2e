import csv
import io

import numpy as np
import pytest

from app.exports.results import printed_results, results_csv
from app.readers import read
from app.records.ads import Ad
from app.records.results import Period
from tests.histories import days, results_of

ALL = {"impressions": 1234, "clicks": 56, "conversions": 1.234, "spend": 1234.5, "revenue": 0}
AWKWARD = [
    Ad("=SUM(A1)", "Meta", "+Brand", "@home", "120210000000000001", "120210000000000002", "0012"),
    Ad("'=quoted", "Meta", "Größe; „10“", "-20%", "120210000000000003"),
    Ad('The 20" folder, red', "Google"),
]


def test_the_command_prints_what_is_missing_as_empty():
    results = results_of(("B", days(1, 2), {"spend": 0.5}), ("A", days(0), ALL))
    assert "".join(printed_results(results)).splitlines() == [
        "start,end,channel,campaign,group,ad_id,ad,impressions,clicks,conversions,spend,revenue",
        "2026-03-02,2026-03-02,,,,,A,1234,56,1.234,1234.5,0",
        "2026-03-03,2026-03-04,,,,,B,,,,0.5,",
    ]


def test_a_spreadsheet_neither_runs_names_nor_rounds_ids():
    raw = results_csv(results_of((AWKWARD[0], days(0), ALL)), "EUR")
    assert raw.startswith(b"\xef\xbb\xbf")
    [row] = csv.DictReader(io.StringIO(raw.decode("utf-8-sig")))
    assert [row[name] for name in ("ad", "campaign", "group")] == ["'=SUM(A1)", "'+Brand", "'@home"]
    assert [row[name] for name in ("ad_id", "campaign_id")] == ["[120210000000000001]", "[0012]"]


@pytest.mark.parametrize("periods", [[days(0), days(1, 7)], [Period.numbered(1), Period.numbered(3)]])
def test_the_download_imports_back_unchanged(periods):
    rows = [(ad, period, ALL) for period in periods for ad in AWKWARD]
    results = results_of(*rows[:-1], (*rows[-1][:2], {"spend": 3, "impressions": 70}))
    reading = read(results_csv(results, "KWD"))
    assert (reading.results.ads, reading.results.periods, reading.currency) == (
        results.ads,
        results.periods,
        "KWD",
    )
    assert all(
        np.array_equal(reading.results.grid(m), results.grid(m), equal_nan=True) for m in results.metrics
    )
