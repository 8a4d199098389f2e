import ssl
from urllib.parse import quote

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from app import mail
from tests.mailboxes import PUBLIC_URL, mail_server


@pytest.fixture
def authority(monkeypatch, tmp_path):
    """A certificate authority that the app trusts. The app also takes loopback for a distant server."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr(mail, "LOOPBACK_HOSTS", ())
    return authority


def send_through(configure, scheme, authority, password="p@ss"):
    """Whether the mail was sent, how many arrived, and the passwords that the server saw."""
    passwords, options = [], {}

    def check(_server, _session, _envelope, _mechanism, given):
        passwords.append(given.password)
        return AuthResult(success=given.password != "wrông".encode(), handled=False)

    if authority:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        options = {"ssl_context" if scheme == "smtps" else "tls_context": tls}
    with mail_server(authenticator=check, auth_require_tls=False, **options) as (port, messages):
        url = f"{scheme}://mia:{quote(password)}@127.0.0.1:{port}"
        configure(APPORTION_URL=PUBLIC_URL, APPORTION_SMTP_URL=url)
        return mail.send_mail("bo@example.com", "Hello", "notice", what="Grüße"), len(messages), passwords


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
@pytest.mark.parametrize("password", ["p@ss", "päss"])
def test_mail_goes_over_tls_with_the_password(configure, authority, scheme, password):
    assert send_through(configure, scheme, authority, password) == (True, 1, [password.encode()])


def test_a_refused_password_sends_nothing(configure, authority):
    assert send_through(configure, "smtp", authority, "wrông")[:2] == (False, 0)


def test_a_subject_stays_one_line_of_text_and_a_domain_is_spelt_in_ascii(mailbox):
    assert mail.send_mail("bo@bücher.example.com", "Sale\n=?utf-8?q?a=0aBcc:_x?=", "notice", what="")
    assert mailbox[0]["Subject"] == "Sale = ?utf-8?q?a=0aBcc:_x?=" and "Bcc" not in mailbox[0]
    assert mailbox[0]["To"] == "bo@xn--bcher-kva.example.com"


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_a_server_with_an_unknown_certificate_gets_nothing(configure, authority, scheme):
    assert send_through(configure, scheme, trustme.CA()) == (False, 0, [])


def test_nor_does_a_server_without_tls(configure, authority):
    assert send_through(configure, "smtp", None) == (False, 0, [])
