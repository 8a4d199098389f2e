"""Release 1.0 kept a row for each result. Its database and its download must come to the same rows."""

import gzip
import io
from pathlib import Path

from app.config import read_config
from app.features.teams.service.loading import load_download
from app.store.backups import restore
from app.store.campaigns import campaigns_of, find_campaign
from app.store.database import db
from app.store.results import EARLIER, load_history, rows_of
from app.store.teams import Team
from tests.campaigns import AUTHOR

SAMPLES = Path(__file__).parents[1] / "released" / "samples" / "1.0"


def kept_of(campaign):
    history = load_history(campaign)
    replaced = sorted(repr(row[1:]) for row in db.session.execute(rows_of(campaign, EARLIER.figures)))
    return replaced, repr(history.restatements), history.reported_ages, repr(history.results.values.tolist())


def test_replaced_results_and_restatements_survive_the_upgrade(environment, make_app, tmp_path):
    (backup := tmp_path / "backup").write_bytes(gzip.decompress((SAMPLES / "backup.sqlite3.gz").read_bytes()))
    config = read_config(environment)
    restore(backup, config.database_url, config.data_folder)
    with make_app().app_context():
        db.session.add(other := Team(name="Other"))
        db.session.commit()
        load_download(other, AUTHOR, io.BytesIO((SAMPLES / "download.jsonl.gz").read_bytes()))
        migrated = kept_of(find_campaign(1))
        assert migrated[0]
        assert "Restatement" in migrated[1]
        assert kept_of(campaigns_of([other.id])[0]) == migrated
