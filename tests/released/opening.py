"""Opens what a release stored: its database, its backup or its team download."""

import gzip
import json
from pathlib import Path

from click.testing import CliRunner

from app.cli import main
from app.store.database import db
from app.store.teams import Role, Team
from tests.clients import Client, member, sign_in
from tests.databases import POSTGRESQL
from tests.programs import program

# On PostgreSQL, restoring the backup makes the release's own tables, which the app then migrates.
WAYS = ["backup"] if POSTGRESQL else ["backup", "database"]
SENTENCES = (".reason", ".notes", ".outlook")  # which a release may reword


class Release:
    """`facts` has what the release's API answered about the samples, and their made-up secrets."""

    def __init__(self, version):
        self.folder = Path(__file__).parent / "samples" / version
        self.facts = json.loads(self.unpacked("facts.json"), object_hook=_without_revision)

    def unpacked(self, name):
        return gzip.decompress((self.folder / f"{name}.gz").read_bytes())

    def install(self, way, environment, scratch):
        if way == "backup":
            (backup := scratch / "backup").write_bytes(self.unpacked("backup.sqlite3"))
            command(environment, "restore", backup)
        else:
            (folder := Path(environment["APPORTION_DATA"])).mkdir()
            (folder / "apportion.sqlite3").write_bytes(self.unpacked("apportion.sqlite3"))

    def load_download(self, app, environment):
        """Returns a key of the team that it was loaded into."""
        db.session.add(team := Team(name="Acme"))
        member(app, team, Role.OWNER)
        command(environment, "load-team", self.folder / "download.jsonl.gz", "--team", team.id)
        return program(app, team, "Nightly sync", can_write=True)

    def answers(self, *parts):
        """Those whose path has one of these parts."""
        return {path: then for path, then in self.facts["answers"].items() if any(map(path.count, parts))}


def _without_revision(answer):
    """It is a hash of the settings, which have gained fields."""
    return {name: value for name, value in answer.items() if name != "revision"}


def command(environment, *arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), env=environment)
    assert result.exit_code == 0, result.output


def like(now, then):
    """`now`, without the fields that answers have gained since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: like(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(like, now, then))
    return now


def assert_answers(key, answers):
    assert answers
    for path, then in answers.items():
        found = list(differences(key.get(path).json, then, path))
        assert not found, "\n".join(found)


def differences(now, then, where):
    if isinstance(now, dict) and isinstance(then, dict):
        for name in then:
            yield from differences(now.get(name, "left out"), then[name], f"{where}.{name}")
    elif isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        for at, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{where}[{at}]")
    elif where.endswith(SENTENCES) and now and then:
        return
    elif now != then:
        yield f"{where} was {then!r}, and is {now!r}"


def assert_every_page_opens(app):
    sign_in(owner := Client(app, app.response_class), "owner@example.com")
    rules = [rule for rule in app.url_map.iter_rules() if "GET" in rule.methods]
    pages = [rule.rule for rule in rules if rule.arguments == {"campaign_id"} and "/api/" not in rule.rule]
    paths = [page.replace("<int:campaign_id>", number) for page in pages for number in "123"]
    assert len(paths) > 30
    statuses = {path: owner.get(path, follow_redirects=True).status_code for path in ["/campaigns", *paths]}
    assert {path: status for path, status in statuses.items() if status != 200} == {}
