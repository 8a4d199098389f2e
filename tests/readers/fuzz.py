"""Coverage-guided fuzzing: any bytes must give results or a refusal.

pip install atheris
mkdir corpus && python -m tests.readers.fuzz corpus tests/readers/samples -max_len=3000 -max_total_time=600
"""

import sys
import warnings

import atheris
import numpy as np

with atheris.instrument_imports(include=["app"]):
    from app.exports.results import results_csv
    from app.ingest.merging import Batch, merge_batches
    from app.readers import Answers, DateOrder, DecimalMark, Repeats, read
    from app.records.errors import Refusal
    from app.records.results import Metric, Results

# These let the fuzzer past the questions.
ANSWERED = Answers(
    date_order=DateOrder.MONTH_FIRST,
    decimal_mark=DecimalMark.COMMA,
    year=2026,
    values=Metric.CLICKS,
    result_types=("all",),
    repeats=Repeats.ONCE,
    trust_rows=True,
)

# Random bytes seldom spell a header, so an input that starts with ~ picks its cells from these.
CELLS = [
    *(
        "Date",
        "Week",
        "Month",
        "Period",
        "From",
        "To",
        "Reporting starts",
        "Reporting ends",
        "End time",
        "Ad",
    ),
    *("Ad ID", "Ad set", "Campaign", "Channel", "Headline 1", "Age", "Metric", "Currency", "Result type"),
    *("Clicks", "Impressions", "Results", "Sales", "Spend", "Amount spent (EUR)", "A clicks", "B clicks"),
    *("Account", "Audience", "Device", "Successes", "Failures", "Value", "A cost per ad", "1772323200"),
    *(
        "Budget",
        "Ad set budget",
        "Status",
        "ROAS",
        "CPC",
        "User ID",
        "Converted",
        "Row Labels",
        "Lost IS (budget)",
    ),
    *("", "", "", "--", "A", "B", "All", "Total", "Total: Account", "Average", "NA", "EUR", "$", "1.2E+17"),
    *("0", "1", "2", "100", "200", "300", "1.234", "1,5", "$5", "-1", "1e99", "46095", "Week 2", "Feb-26"),
    *("2026-03-01", "2026-03-02", "2026-03-08", "03/04/2026", "13/04/26", "29 Feb", "1-7 March 2026"),
]


def as_table(raw):
    width = 2 + raw[0] % 6
    cells = [CELLS[byte % len(CELLS)] for byte in raw[1:]]
    return "\n".join(
        "\t".join(cells[start : start + width]) for start in range(0, len(cells), width)
    ).encode()


def check(raw):
    answers = ANSWERED if len(raw) % 2 else Answers()
    if raw.startswith(b"~") and raw[1:]:
        raw = as_table(raw[1:])
    try:
        results = read(raw, answers=answers).results
        stored = merge_batches(Results.empty(), [Batch(results)]).results
    except Refusal:
        return
    known = results.values[~np.isnan(results.values)]
    assert np.isfinite(known).all() and (known >= 0).all()
    assert all(ad.name and "\0" not in ad.name for ad in results.ads)
    assert all(period.length > 0 for period in results.periods)
    assert len(set(zip(results.ad_index, results.period_index, strict=True))) == len(results)
    assert not merge_batches(stored, [Batch(results)]).changes_anything
    assert results_csv(results, "EUR")


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
