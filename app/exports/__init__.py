"""Plans and results as files for spreadsheets and for bulk editors, and the kinds that a plan comes in."""

from collections.abc import Callable
from dataclasses import dataclass

from app.exports import bulk
from app.exports.cells import CSV, UNICODE_TEXT, XLSX
from app.exports.plans import plan_csv, plan_xlsx, short_csv, status_csv
from app.records.plans import Plan


@dataclass(frozen=True)
class Format:
    kind: str
    label: str
    suffix: str  # ends the file's name
    content_type: str
    writer: Callable[[Plan], bytes] | bulk.Editor

    @property
    def editor(self) -> bulk.Editor | None:
        return self.writer if isinstance(self.writer, bulk.Editor) else None

    def write(self, plan: Plan, account: str = "") -> bytes:
        """A bulk file is for one ad account, and raises a `Refusal` if it would be empty."""
        if isinstance(self.writer, bulk.Editor):
            return bulk.bulk_file(self.writer, plan, account).content()
        return self.writer(plan)


FORMATS = {
    each.kind: each
    for each in (
        Format("csv", "CSV with every figure", ".csv", CSV, plan_csv),
        Format("xlsx", "Excel workbook", ".xlsx", XLSX, plan_xlsx),
        Format("status", "Ads to run or pause", "-status.csv", CSV, status_csv),
        Format("meta", "For Meta Ads Manager", "-meta.txt", UNICODE_TEXT, bulk.META),
        Format("google", "For Google Ads Editor", "-google.csv", UNICODE_TEXT, bulk.GOOGLE),
        Format("microsoft", "For Microsoft Advertising", "-microsoft.csv", CSV, bulk.MICROSOFT),
    )
}

SHORT_CSV = Format("short", "CSV", "-short.csv", CSV, short_csv)  # for people, so only on the page


def offered(plan: Plan) -> dict[Format, list[bulk.BulkFile]]:
    """The plan's formats, each with its bulk files. A platform's needs budgets on that platform."""
    files = {each: bulk.bulk_files(each.editor, plan) if each.editor else [] for each in FORMATS.values()}
    return {each: found for each, found in files.items() if found or not each.editor}
