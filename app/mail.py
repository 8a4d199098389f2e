"""Email addresses, and sending plain-text mail to them."""

import base64
import logging
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import SplitResult, unquote

from email_validator import EmailNotValidError, validate_email
from flask import render_template
from werkzeug.exceptions import ServiceUnavailable

from app.config import LOOPBACK_HOSTS, current_config
from app.records.errors import Refusal
from app.store.database import after_commit

SMTP_WAIT_SECONDS = 10
SUBMISSION_PORT = 587
AUTHENTICATED = 235
ENCODED_WORD = "=?"  # how one begins (RFC 2047). In a header it stands for other text, even a line break

log = logging.getLogger(__name__)


class MailFailed(ServiceUnavailable):
    def __init__(self) -> None:
        super().__init__("The mail could not be sent. Try again later, or ask whoever runs this site.")


def clean_email(text: str) -> str:
    """The one spelling under which an address is stored."""
    try:
        return validate_email(text.strip(), check_deliverability=False).normalized.lower()
    except EmailNotValidError as error:
        raise Refusal(str(error), "email") from error


def mailable_email(text: str) -> str:
    """The clean spelling of an address that is about to be stored or written to."""
    email = clean_email(text)
    if ENCODED_WORD in email:
        raise Refusal(f"Mail programs would misread an address that has “{ENCODED_WORD}” in it.", "email")
    return email


def can_send_mail() -> bool:
    return current_config().smtp_url is not None


def check_mail_server() -> None:
    """Raises MailFailed unless it would take a message now."""
    try:
        with _connected(current_config().smtp_url):
            pass
    except OSError as error:
        log.error("The mail server cannot be used: %r", error)
        raise MailFailed from error


def notify(recipient: str, subject: str, what: str) -> None:
    """Tells of a change to an account, once it is stored."""
    after_commit(lambda: send_mail(recipient, subject, "notice", what=what))


def send_mail(recipient: str, subject: str, template: str, **values: object) -> bool:
    """Whether a mail server took the message. Its text is templates/mail/<template>.txt."""
    config = current_config()
    if not config.smtp_url or ENCODED_WORD in recipient:
        return False
    message = EmailMessage()
    # Few servers take an address that is not ASCII, and a domain always has an ASCII spelling.
    message["To"] = validate_email(recipient, check_deliverability=False).ascii_email or recipient
    message["From"], message["Date"] = config.mail_sender, formatdate()
    message["Subject"] = " ".join(subject.replace(ENCODED_WORD, "= ?").split())
    message["Message-ID"] = make_msgid(domain=message["From"].addresses[0].domain)
    message.set_content(render_template(f"mail/{template}.txt", **values))
    try:
        with _connected(config.smtp_url) as smtp:
            smtp.send_message(message)
    except OSError as error:
        log.error("Mail could not be sent: %r", error)
        return False
    return True


@contextmanager
def _connected(url: SplitResult | None) -> Iterator[smtplib.SMTP]:
    assert url
    # smtplib checks no certificate unless it is given a context.
    host, tls = str(url.hostname), ssl.create_default_context()
    smtp: smtplib.SMTP
    if url.scheme == "smtps":
        smtp = smtplib.SMTP_SSL(
            host, url.port or smtplib.SMTP_SSL_PORT, timeout=SMTP_WAIT_SECONDS, context=tls
        )
    else:
        smtp = smtplib.SMTP(host, url.port or SUBMISSION_PORT, timeout=SMTP_WAIT_SECONDS)
    with smtp:
        if url.scheme == "smtp" and host not in LOOPBACK_HOSTS:
            smtp.starttls(context=tls)
        if url.username:
            _sign_in(smtp, unquote(url.username), unquote(url.password or ""))
        yield smtp


def _sign_in(smtp: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        smtp.login(user, password)
        return
    # smtplib can send only ASCII, though the PLAIN mechanism is defined in UTF-8 (RFC 4616).
    smtp.ehlo_or_helo_if_needed()
    code, reply = smtp.docmd("AUTH PLAIN", base64.b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != AUTHENTICATED:
        raise smtplib.SMTPAuthenticationError(code, reply)
