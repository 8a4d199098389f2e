import csv
import io
import re
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from app.exports import FORMATS
from app.exports.plans import Issued, all_plans_csv
from app.records.ads import Ad, Level
from app.records.settings import Bound, Limit
from app.wording import words
from tests.histories import plan_of, steady

LIBREOFFICE = shutil.which("soffice")
WARM = Ad("=Reviews", "Meta", "Sales", "Warm", "120210000000000001", "21", "31")
TIRED = replace(WARM, name="Tired", ad_id="12")
COLD = Ad("Cold open", "Meta", "Sales", "Cold", "13", "22", "31")
SEARCH = Ad("Exact", "Google", "Search – Räder", "Exact")
BROAD = replace(SEARCH, name="Broad", group="Broad")
BING = Ad("Bikes", "Microsoft", "Bikes", campaign_id="436")
SHOP = steady({WARM: 30, TIRED: 3, COLD: 2, SEARCH: 20, BROAD: 14, BING: 1})
# Gives €120 to WARM, €120 to SEARCH and €60 to BROAD.
CAPPED = {"limits": (Limit(Level.AD, "", Bound.MAX, Decimal(120)),)}


def table(kind, plan, encoding="utf-8-sig", delimiter=","):
    text = FORMATS[kind].write(plan).decode(encoding)
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def test_the_csv_has_a_row_for_each_ad_whose_name_stays_text():
    plan = plan_of(SHOP, **CAPPED)
    header, *rows = table("csv", plan)
    first = dict(zip(header, rows[0], strict=True))
    assert [first[name] for name in ("ad", "share", "amount", "now", "change", "unit", "start", "id")] == [
        *("'=Reviews", "0.400000", "120.00", "100.00", "20.00", "EUR", "2026-03-16", "[120210000000000001]")
    ]
    assert float(first["cost_per_result"]) == pytest.approx(1 / plan.rows[0].rate.estimate, rel=1e-5)
    assert sum(Decimal(row[2]) for row in rows) == 300


def test_all_plans_share_one_header():
    issued = [Issued(number, datetime(2026, 3, 16, 8, 30), number == 2, plan_of(SHOP)) for number in (1, 2)]
    rows = list(csv.DictReader(io.StringIO(b"".join(all_plans_csv(issued)).decode("utf-8-sig"))))
    assert [(row["plan"], row["applied"]) for row in rows] == [("1", "no")] * 6 + [("2", "yes")] * 6
    assert rows[0]["issued_utc"] == "2026-03-16 08:30:00"


def test_the_workbook_keeps_numbers_as_numbers_and_names_and_ids_as_text():
    plan = plan_of(SHOP + steady({"Bell\x07": 1}), **CAPPED)
    book = openpyxl.load_workbook(io.BytesIO(FORMATS["xlsx"].write(plan)))
    name, now, amount, *_, platform_id = book["Plan"][2]
    assert (name.value, name.data_type) == ("=Reviews", "s")
    assert (now.value, amount.value, platform_id.value) == (100, 120, "120210000000000001")
    assert book["Summary"]["A2"].value == words(plan.headline).replace("\x07", "")
    assert [cell.value for cell in book["Subtotals"][2]][:4] == ["Meta", "channel", 300, 120]


def test_the_workbook_lists_the_ads_to_pause():
    book = openpyxl.load_workbook(io.BytesIO(FORMATS["xlsx"].write(plan_of(SHOP, level=Level.GROUP))))
    assert [cell.value for cell in book["Ads"][3]][:4] == ["Tired", "Warm", "12", "Pause"]


def test_the_status_file_says_which_ads_to_run():
    statuses = [row[-1] for row in table("status", plan_of(SHOP, **CAPPED))]
    assert statuses == ["status", "ACTIVE", "PAUSED", "PAUSED", "ACTIVE", "ACTIVE", "PAUSED"]


@pytest.mark.parametrize("name", ["x;=1+1", 'x;"=1+1', "x\t@SUM(A1)", "x\n-1", "=1"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_starts_a_formula_whatever_parts_the_cells(name, delimiter):
    plan = plan_of(steady({name: 9, "Other": 1}))
    cells = [
        cell for kind in ("csv", "status") for row in table(kind, plan, delimiter=delimiter) for cell in row
    ]
    assert [cell for cell in cells if re.match(r"[=+@]|-(?!\d+\.\d\d$)", cell)] == []


@pytest.mark.skipif(not LIBREOFFICE, reason="needs LibreOffice on PATH")
def test_libreoffice_opens_every_sheet_of_the_workbook_with_its_figures_and_runs_no_name(tmp_path):
    odd = replace(COLD, name="A\uffff\x07", group="=1+1\uffff")
    plan = plan_of(steady({WARM: 30, TIRED: 3, odd: 9, SEARCH: 20, BROAD: 14}), level=Level.GROUP)
    (file := tmp_path / "plan.xlsx").write_bytes(FORMATS["xlsx"].write(plan))
    every_sheet = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        [LIBREOFFICE, profile, "--headless", "--convert-to", every_sheet, file], cwd=tmp_path, check=True
    )
    sheets = {each.stem: list(csv.reader(each.read_text().splitlines())) for each in tmp_path.glob("*.csv")}
    assert sheets.keys() == {"plan-Plan", "plan-Summary", "plan-Subtotals", "plan-Ads"}
    assert {row[0]: Decimal(row[2]) for row in sheets["plan-Plan"][1:]} == {
        row.name.replace("\uffff", ""): row.amount for row in plan.rows
    }
    assert ["=Reviews", "Warm", "120210000000000001"] in [row[:3] for row in sheets["plan-Ads"]]
