"""Short ways to read a table and to say what came of it."""

import io
import math
from pathlib import Path
from textwrap import dedent

import numpy as np
import openpyxl
import pytest

from app.readers import read
from app.readers.reading import Answers
from app.records.errors import Question, Refusal
from app.records.results import METRICS

SAMPLES = Path(__file__).parent / "samples"


def sample(name):
    return (SAMPLES / name).read_bytes()


def read_text(text, filename="", **answers):
    raw = text if isinstance(text, bytes) else dedent(text).strip("\n").encode()
    return read(raw, filename, Answers(**answers))


def refusal_of(text, **answers):
    with pytest.raises(Refusal) as raised:
        read_text(text, **answers)
    return str(raised.value)


def question_of(text, **answers):
    with pytest.raises(Question) as raised:
        read_text(text, **answers)
    return raised.value


def totals(results):
    return {metric.value: round(float(np.nansum(results.column(metric))), 6) for metric in results.metrics}


def names(results):
    return [ad.name for ad in results.ads]


def periods(results):
    return ["..".join(dict.fromkeys(period.as_text())) for period in results.periods]


def cells(results):
    """Every figure, by ad name, period and metric."""
    spelled = periods(results)
    rows = zip(results.ad_index, results.period_index, results.values.tolist(), strict=True)
    return {
        (results.ads[ad].name, spelled[period], metric.value): value
        for ad, period, values in rows
        for metric, value in zip(METRICS, values, strict=True)
        if not math.isnan(value)
    }


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()
