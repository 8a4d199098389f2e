"""Several files, or a ZIP file, are one import on the page, in the API and in the commands."""

import json
import zipfile
from itertools import product

import pytest
from click.testing import CliRunner

from app.cli import files as command_files
from app.cli.files import read
from app.features.campaigns.service import undo
from app.features.imports.api import Answers
from app.ingest.answers import ImportAnswers
from app.ingest.files import MAX_FILES, File, unpack
from app.readers import reading
from app.records.errors import Refusal
from app.store.campaigns import campaigns_of, changes_of
from app.store.results import load_results
from tests.campaigns import AUTHOR
from tests.features.imports.previews import HEADER, drop, parts, table, zipped
from tests.readers.reading import cells

# The later export restates 2 March, and its name sorts first.
EXPORTS = {
    "a.csv": table(HEADER, "2026-03-02,A,90,6", "2026-03-03,A,80,3"),
    "b.csv": table(HEADER, "2026-03-01,A,100,5", "2026-03-02,A,90,4"),
}
ZIP = {"both.zip": zipped(**EXPORTS, **{"__MACOSX/._a.csv": b"\0\5", "old/": b""})}
UNDATED = {"mon.csv": table("ad,spend,orders", "A,100,5"), "tue.csv": table("ad,spend,orders", "A,90,4")}


def conversions(campaign):
    stored = cells(load_results(campaign))
    return [value for (_, _, metric), value in sorted(stored.items()) if metric == "conversions"]


@pytest.fixture
def send(writing_key, new_campaign):
    def post(sent, to="imports", **answers):
        data = {"file": parts(sent), "answers": json.dumps(answers)}
        return writing_key.post(f"campaigns/{new_campaign.id}/{to}", data=data)

    return post


@pytest.fixture
def command(tmp_path, monkeypatch):
    def run(files, *flags):
        monkeypatch.chdir(tmp_path)
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        return CliRunner().invoke(read, [*files, *flags])

    return run


@pytest.mark.parametrize("files", [EXPORTS, ZIP])
def test_they_are_previewed_together_and_stored_and_undone_as_one_change(editor, new_campaign, files):
    page = drop(editor, new_campaign, files)
    assert "Adds 3 results 4 rows, 1 ad, 1–3 Mar 2026, €270.00, 14 conversions" in page.text
    assert "More than one file has 1 result for the same ad and period" in page.text
    page.confirm()
    assert conversions(new_campaign) == [5, 6, 3]
    (change,) = changes_of(new_campaign, limit=1)
    assert change.summary.startswith("Imported “a.csv” and “b.csv”: 4 rows")
    undo(new_campaign, AUTHOR, change)
    assert conversions(new_campaign) == []


@pytest.mark.parametrize("files", [EXPORTS, ZIP])
def test_the_api_takes_them_too(send, new_campaign, files):
    previewed = send(files, to="imports/preview").json
    assert ([file["name"] for file in previewed["files"]], previewed["added"]) == (["a.csv", "b.csv"], 3)
    assert send(files).json["file"] == previewed
    assert conversions(new_campaign) == [5, 6, 3]


def test_a_command_keeps_the_order_of_its_arguments_but_sorts_a_zip_files_own(command):
    assert "2026-03-02,,,,,A,,,6,90" in command(ZIP).stdout
    assert "2026-03-02,,,,,A,,,4,90" in command(EXPORTS).stdout


def test_one_bad_file_is_named_and_nothing_is_stored(send, new_campaign):
    answer = send(EXPORTS | {"c.csv": table(HEADER, "2026-03-04,A,lots,1")})
    assert answer.json["message"].startswith("c.csv: “lots”")
    assert conversions(new_campaign) == []


def test_a_question_about_a_rate_shows_the_file_in_that_currency(editor, new_campaign):
    dollars = {"us.csv": table("date,ad,spend (USD),orders", "2026-03-01,B,100,5")}
    assert "How us.csv starts" in drop(editor, new_campaign, dollars | EXPORTS).text


def test_an_answer_holds_for_the_later_files_of_that_layout(editor, new_campaign):
    files = {f"{day}.csv": table(HEADER, f"0{day}/03/2026,A,100,{day}") for day in (4, 5)}
    page = drop(editor, new_campaign, files)
    assert page.question.startswith("4.csv: ")
    assert "4–5 Mar 2026" in page.send({"file0:date_order": "day-first"}).text


def test_the_preview_shows_the_columns_of_each_layout_once(editor, new_campaign):
    other = {"c.csv": table("day,ad,cost,orders", "2026-03-04,B,9,1")}
    text = drop(editor, new_campaign, EXPORTS | other).text
    assert [f"Columns of {name}.csv" in text for name in "abc"] == [True, False, True]


def test_each_file_can_have_its_own_answer_on_the_page(editor, new_campaign):
    page = drop(editor, new_campaign, UNDATED).send({"file0:period": ["2026-03-02", ""]})
    assert page.question.startswith("tue.csv: ")
    page.send({"file1:period": ["2026-03-03", ""]}).confirm()
    assert conversions(new_campaign) == [5, 4]


def test_each_file_can_have_its_own_answer_in_the_api(send, new_campaign):
    own = {"tue.csv": {"period": {"start": "2026-03-03"}}}
    assert send(EXPORTS, files=own).json["field"] == "files"
    send(UNDATED, period={"start": "2026-03-02"}, files=own)
    assert conversions(new_campaign) == [5, 4]


def test_each_file_can_have_its_own_answer_in_a_command(command):
    done = command(UNDATED, "--period", "2026-03-02", "--for", "tue.csv", "--period 2026-03-03")
    assert [line[:10] for line in done.stdout.splitlines()[1:]] == ["2026-03-02", "2026-03-03"]
    assert "no file of that name" in command(UNDATED, "--for", "wed.csv", "--year 2026").stderr
    assert command(UNDATED, "--for", "tue.csv", "--nonsense").exit_code == 2


def test_every_answer_has_a_flag_and_a_field_in_the_api():
    assert Answers.RECORD is ImportAnswers
    flags = {each.name for each in command_files._FLAGS}
    assert flags == set(ImportAnswers.__dataclass_fields__) - {"files", "afresh"}


def test_the_first_import_of_a_campaign_that_the_api_made_can_be_undone(writing_key, team):
    made = writing_key.post("campaigns/import", data={"file": parts(ZIP)}).json
    assert writing_key.post(f"campaigns/{made['id']}/changes/1/undo").status_code == 200
    assert conversions(campaigns_of([team.id])[0]) == []


def test_the_api_asks_when_a_file_lacks_what_the_chosen_goal_needs(writing_key):
    chosen = json.dumps({"settings": {"goal": "revenue_per_spend"}})
    answer = writing_key.post("campaigns/import", data={"file": parts(EXPORTS), "campaign": chosen})
    assert (answer.status_code, list(answer.json["choices"])) == (400, ["revenue"])


def stating(size, archive):
    """The archive of one file, with a false size in its directory."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + size.to_bytes(4, "little") + archive[at + 4 :]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ([zipped(**{f"{at}.csv": b"x" for at in range(MAX_FILES + 1)})], "200 files"),
        ([b"x"] * (MAX_FILES + 1), "200 files"),
        ([stating(reading.MAX_BYTES + 1, zipped(a=b"x"))], "100 MB"),
        ([stating(reading.MAX_BYTES * 2, zipped(**{"[Content_Types].xml": b"x"}))] * 2, "300 MB"),
        ([stating(5, zipped(a=b"x" * 10_000))], "damaged"),
        ([ZIP["both.zip"][:-30]], "damaged"),
        ([zipped(zipfile.ZIP_BZIP2, a=b"x")], "unusual way"),
        ([zipped(inner=ZIP["both.zip"])], "inside a ZIP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_too_large_or_cannot_be_unpacked_is_refused(contents, cause):
    with pytest.raises(Refusal, match=cause):
        unpack(File(content, "sent") for content in contents)


def test_a_zip_file_with_any_byte_changed_is_unpacked_or_refused():
    whole, refused = ZIP["both.zip"], 0
    for at, byte in product(range(len(whole)), (0, 0x7F, 0xFF)):
        try:
            files = unpack([File(whole[:at] + bytes([byte]) + whole[at + 1 :], "sent")])
            assert all(
                file.content in (*EXPORTS.values(), b"\0\5", b"") or file.name == "sent" for file in files
            )
        except Refusal:
            refused += 1
    assert refused > 100


LEADS = {
    "meta.csv": table("Day,Ad set name,Amount spent (USD),Leads", "2026-03-01,Forms,90,6"),
    "crm.csv": table("Day,Ad set name,Qualified leads", "2026-03-01,Forms,1"),
}


def test_a_crms_counts_do_not_replace_the_leads_of_the_file_that_starts_a_campaign(editor):
    page = drop(editor, None, LEADS)
    assert page.status == 400
    assert "“crm.csv” holds a shop’s orders or a CRM’s leads" in page.text


def test_a_command_does_not_take_a_crms_counts_for_conversions_either(tmp_path):
    for name, content in LEADS.items():
        (tmp_path / name).write_bytes(content)
    result = CliRunner().invoke(read, [str(tmp_path / name) for name in LEADS])
    assert result.exit_code == 1
    assert "crm.csv: It holds a shop’s orders or a CRM’s leads" in result.output


def test_files_that_disagree_are_asked_about_though_only_one_names_its_currency(editor):
    own = table("Day,Ad set name,Leads", "2026-03-01,Forms,1")
    assert "Which was downloaded later?" in drop(editor, None, LEADS | {"crm.csv": own}).question


def test_the_preview_names_a_shared_budget_once_and_calls_a_lifetime_budget_so(editor):
    google = table(
        "Day,Campaign,Budget,Budget name,Budget type,Currency code,Impr.,Cost,Conversions",
        *(f"2026-03-01,{name},500,Core,Daily,USD,9000,200,4" for name in ("Drains", "Heaters")),
    )
    meta = table(
        "Day,Ad set name,Ad set budget,Ad set budget type,Amount spent (USD),Purchases",
        "2026-03-01,Festival,9000,Lifetime,210,9",
    )
    text = drop(editor, None, {"google.csv": google, "meta.csv": meta}).text
    assert text.count("$500.00") == text.count("Shared budget Core: $500.00") == 1
    assert "Lifetime budget of Festival: $9,000.00" in text
