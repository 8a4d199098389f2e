import io
import re
import zipfile

import openpyxl
import pytest

from app.readers import read, reading
from app.readers.reading import Limits
from app.records.errors import Refusal
from tests.readers.reading import names, question_of, read_text, refusal_of, sample, totals, workbook

TABLE = "Anzeige;Klicks;Kosten\nFrühjahr für Große;12;1,50\nÄußerst günstig, schön;8;2,50\n"
ROWS = [["Ad", "Clicks"], ["A", 5]]


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_the_encoding_is_found(encoding):
    assert names(read_text(TABLE.encode(encoding)).results) == [
        "Frühjahr für Große",
        "Äußerst günstig, schön",
    ]


@pytest.mark.parametrize(
    "raw",
    [
        b"sep=;\r\n" + TABLE.encode(),
        TABLE.replace("\n", "\r").replace(";", "\t").encode(),
        b"| Ad | Clicks | Spend |\n|---|---:|---|\n| A | 12 | 1.5 |\n| B | 8 | 2.5 |",
        b'ad, clicks, spend,\n"A, B", 12, 1.5,\nC, 8, 2.5,',
    ],
)
def test_the_table_is_found_in_any_dress(raw):
    assert totals(read_text(raw).results) == {"clicks": 20, "spend": 4}


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b" \n", "empty"),
        (b"%PDF-1.7", "a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1", "old Excel workbook"),
        (b"<html><table>", "web page"),
        (bytes(range(256)) * 4, "not a table"),
        (b"PK\x03\x04 and no more", "damaged"),
        (zipped(**{"[Content_Types].xml": "<"}), "damaged"),
        (zipped(one="a", two="b"), "an archive"),
        (b"just some words", "No table"),
        (b"A,100,5\nB,200,6", "no header row"),
        (b"ad,clicks\n", "no rows under it"),
        (b"ad,clicks,spend\nA,1,234,5\nB,2,3", "Row 2 has 4 cells, but the header has 3"),
        (b'ad,clicks\nA,1\n"B,2\nC,3\n"D",4', "Row 3 has a quotation mark"),
        (sample("meta_es_daily.csv")[:-40], "Row 25 has fewer cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(raw, cause):
    assert cause in refusal_of(raw)


def test_a_workbooks_notes_are_passed_over_but_two_tables_are_a_question():
    assert names(read_text(workbook(Notes=[["Made by", "Sam"]], Data=ROWS)).results) == ["A"]
    two = workbook(March=ROWS, April=[ROWS[0], ["B", 6]])
    assert list(question_of(two).choices) == ["March", "April"]
    assert names(read_text(two, sheet="April").results) == ["B"]


def test_too_many_bytes_or_lines_are_refused():
    assert "100 MB" in refusal_of(bytes(reading.MAX_BYTES + 1))
    assert "600,000 lines" in refusal_of(b"ad,clicks\n" + b"A,1\n" * reading.MAX_ROWS)
    assert "in one line" in refusal_of(b"ad,clicks\nA,1" + b"," * reading.MAX_LINE_LENGTH)
    assert "2,000 columns" in refusal_of(b"ad,clicks" + b",x" * reading.MAX_COLUMNS + b"\nA,1")


def test_a_workbook_is_refused_for_its_unpacked_size():
    raw = workbook(Data=ROWS * 500)
    with pytest.raises(Refusal, match="when unpacked"):
        read(raw, limits=Limits(bytes=len(raw)))


@pytest.mark.parametrize(("cell", "cause"), [("A1048576", "rows"), ("XFD3", "columns")])
def test_a_workbook_is_refused_for_one_far_off_cell(cell, cause):
    book = openpyxl.load_workbook(io.BytesIO(workbook(Data=ROWS)))
    book["Data"][cell] = 1
    file = io.BytesIO()
    book.save(file)
    assert cause in refusal_of(file.getvalue())


def test_a_summary_above_the_table_is_passed_over():
    text = "Impressions,Clicks,Spend,Conversions\n1000,50,20,2\n\nAd,Impressions,Clicks\nA,400,20\nB,600,30"
    assert names(read_text(text).results) == ["A", "B"]


def test_a_second_table_with_other_columns_is_refused():
    text = "Date,Ad,Clicks\n2026-03-01,A,5\n\nDate,Ad,Conversions\n2026-03-01,A,2"
    assert "Row 4 starts a second table" in refusal_of(text)


def test_a_table_may_be_typed_with_spaces():
    assert totals(read_text("ad trials successes\nA  100 5").results) == {
        "impressions": 100,
        "conversions": 5,
    }


@pytest.mark.parametrize(("cell", "text"), [("#REF!", "#REF!"), ("=1+2", "=1+2"), (True, "TRUE")])
def test_a_workbooks_errors_and_unworked_formulas_never_become_zero(cell, text):
    raw = workbook(Data=[["Ad name", "Amount spent (USD)", "Link clicks"], ["A", cell, 5]])
    assert f"“{text}” in row 2" in refusal_of(raw)


def with_sheet(xml):
    with zipfile.ZipFile(io.BytesIO(workbook(Data=ROWS))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["xl/worksheets/sheet1.xml"] = xml(parts["xl/worksheets/sheet1.xml"])
    return zipped(**parts)


def test_a_workbook_with_entities_or_an_endless_row_is_refused():
    entities = with_sheet(lambda xml: b'<!DOCTYPE a [<!ENTITY b "c">]>' + xml[xml.index(b"<worksheet") :])
    assert "damaged" in refusal_of(entities)
    endless = with_sheet(lambda xml: xml.replace(b"</row>", b"<c/>" * 1_100_000 + b"</row>", 1))
    assert "in one row" in refusal_of(endless)


@pytest.mark.parametrize(
    ("header", "name", "encoding"),
    [
        ("Anzeige;Käufe;Kosten", "Größe", "cp1252"),
        ("Anúncio;Conversões;Custo", "A", "cp1252"),
        ("Ad;Orders;Spend (£)", "Sam’s café", "cp1252"),
        ("Название объявления;Покупки;Расход", "Весенняя распродажа", "cp1251"),
        ("Название объявления;Покупки;Расход", "Весна", "utf-16-be"),
        ("広告名;コンバージョン;費用", "春", "utf-16"),
        ("広告名;コンバージョン;費用", "春", "utf-16-le"),
    ],
)
def test_a_few_accents_among_many_figures_are_read_rightly(header, name, encoding):
    rows = "".join(f"{name} {number};1;2\n" for number in range(300))
    results = read_text(f"{header}\n{name};1;2\n{rows}".encode(encoding)).results
    assert (names(results)[0], totals(results)) == (name, {"conversions": 301, "spend": 602})


def test_a_sheet_that_declares_too_many_rows_is_refused_unread():
    raw = with_sheet(lambda xml: re.sub(rb'dimension ref="[^"]*"', b'dimension ref="A1:C700000"', xml))
    assert "past 600,000 rows" in refusal_of(raw)
