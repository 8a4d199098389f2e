"""The kinds of file that a plan can be downloaded as."""

from collections.abc import Callable
from dataclasses import dataclass

from app.exports import bulk
from app.exports.plans import plan_csv, status_csv
from app.records.plans import Plan

CSV = "text/csv; charset=utf-8"
UNICODE_TEXT = "text/tab-separated-values; charset=utf-16"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@dataclass(frozen=True)
class Format:
    kind: str
    label: str
    suffix: str  # ends the file's name
    content_type: str
    write: Callable[[Plan], bytes]  # raises a `Refusal` if the plan lacks what the file needs
    editor: bulk.Editor | None = None  # for a platform's bulk file


def _for_editor(kind: str, label: str, suffix: str, content_type: str, editor: bulk.Editor) -> Format:
    return Format(
        kind, label, suffix, content_type, lambda plan: bulk.bulk_file(editor, plan).content(), editor
    )


def _plan_xlsx(plan: Plan) -> bytes:
    from app.exports.workbook import plan_xlsx  # openpyxl adds 10 MB to a worker that may never need it

    return plan_xlsx(plan)


FORMATS = {
    each.kind: each
    for each in (
        Format("csv", "CSV", ".csv", CSV, plan_csv),
        Format("xlsx", "Excel workbook", ".xlsx", XLSX, _plan_xlsx),
        Format("status", "Ads to run or pause", "-status.csv", CSV, status_csv),
        _for_editor("meta", "For Meta Ads Manager", "-meta.txt", UNICODE_TEXT, bulk.META),
        _for_editor("google", "For Google Ads Editor", "-google.csv", UNICODE_TEXT, bulk.GOOGLE),
        _for_editor("microsoft", "For Microsoft Advertising", "-microsoft.csv", CSV, bulk.MICROSOFT),
    )
}


def offered(plan: Plan) -> list[Format]:
    """A platform's file is offered only for a plan that has budgets on that platform."""
    return [each for each in FORMATS.values() if not each.editor or bulk.bulk_files(each.editor, plan)]
