"""A random table, written in a random way, reads back as it was or raises a question."""

import csv
import io
from datetime import date, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from app.readers import read
from app.readers.reading import Answers, DateOrder, DecimalMark
from app.records.errors import Question
from tests.readers.reading import cells

METRICS = ("impressions", "clicks", "conversions", "spend")
HEADERS = [
    ("date", "ad", "impressions", "clicks", "conversions", "spend"),
    ("Day", "Ad name", "Impressions", "Link clicks", "Purchases", "Amount spent (EUR)"),
    ("Tag", "Name der Anzeige", "Impressionen", "Link-Klicks", "Käufe", "Ausgegebener Betrag (EUR)"),
    ("Día", "Campaña", "Impr.", "Clics", "Conversiones", "Coste"),
    ("JOUR", "PUBLICITÉ", "IMPRESSIONS", "CLICS", "ACHATS", "DÉPENSES"),
    ("Data", "Campanha", "Impr.", "Cliques", "Conversões", "Custo"),
]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%d-%b-%y", "%Y%m%d", "%d %B %Y"]
MARKS = [("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ","), ("'", ".")]  # thousands, decimal
NAMES = ["Blue", 'The "big" one', "a,b;c", "03.14.2026", "Total bike care", "12", "Größe 🚲", "Clicks", "NA"]

figures = st.tuples(
    st.integers(0, 5_000_000),
    st.integers(0, 20_000),
    st.integers(0, 2_000_000).map(lambda thousandths: thousandths / 1000),
    st.integers(0, 10_000_000).map(lambda cents: cents / 100),
)


@st.composite
def tables(draw):
    first = draw(st.dates(date(2020, 1, 1), date(2030, 1, 1)))
    days = [first + timedelta(number) for number in range(draw(st.integers(1, 4)))]
    names = ["Red", "Green", *draw(st.lists(st.sampled_from(NAMES), max_size=3, unique=True))]
    # With so many impressions in each, no row is the sum of two others, which would make it a total.
    # And with so many clicks, the conversions are possible.
    rows = {(day, name): draw(figures) for day in days for name in names}
    return {place: (row[0] + 10_000_019, row[1] + 1_000, *row[2:]) for place, row in rows.items()}


@st.composite
def spellings(draw, table):
    """The table's bytes, and the true answers to what they may leave open."""
    date_format, (thousands, decimal) = draw(st.sampled_from(DATE_FORMATS)), draw(st.sampled_from(MARKS))
    money = draw(st.sampled_from(["{}", "€{}", "{} €", "EUR {}"]))

    def spelled(values):
        texts = [
            f"{round(value, 3):,}".translate({ord(","): thousands, ord("."): decimal}) for value in values
        ]
        return [*texts[:-1], money.format(texts[-1])]

    rows = [[f"{day:{date_format}}", name, *spelled(values)] for (day, name), values in table.items()]
    rows = [list(draw(st.sampled_from(HEADERS))), *draw(st.permutations(rows))]
    if label := draw(st.sampled_from([None, ("Total", ""), ("", ""), ("--", "Total: Account")])):
        total = [*label, *spelled(map(sum, zip(*table.values(), strict=True)))]
        rows.insert(draw(st.sampled_from([1, len(rows)])), total)
    order = draw(st.permutations(range(6)))
    titles = draw(st.sampled_from([[], [["Ad report"], []], [["Account", "Bikes; and more"]]]))
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows([*titles, *([row[index] for index in order] for row in rows)])
    truth = Answers(
        date_order=DateOrder.MONTH_FIRST if date_format.startswith("%m") else DateOrder.DAY_FIRST,
        decimal_mark=DecimalMark.POINT if decimal == "." else DecimalMark.COMMA,
    )
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))), truth


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_a_table_in_any_spelling_reads_back(data):
    table = data.draw(tables())
    raw, truth = data.draw(spellings(table))
    try:
        reading = read(raw)
    except Question as question:
        assert question.field in ("date_order", "decimal_mark")
        reading = read(raw, answers=truth)
    assert reading.warnings == []
    assert cells(reading.results) == {
        (name, day.isoformat(), metric): value
        for (day, name), values in table.items()
        for metric, value in zip(METRICS, values, strict=True)
    }
