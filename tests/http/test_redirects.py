import pytest

from app.http.routes import MOVED


@pytest.mark.parametrize("address", MOVED)
def test_a_shared_address_opens_the_section_that_took_its_place(editor, campaign, address):
    moved = editor.get(f"/campaigns/{campaign.id}/{address}?page=1")
    page, _, section = moved.location.partition("#")
    answer = editor.get(page)
    assert (moved.status_code, answer.status_code) == (301, 200)
    assert page.endswith("?page=1")
    assert not section or f'id="{section}"' in answer.text
