"""Email addresses, and sending plain-text mail to them."""

import logging
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import SplitResult, unquote

from email_validator import EmailNotValidError, validate_email
from flask import render_template

from app.config import LOOPBACK_HOSTS, current_config
from app.records.errors import Refusal

SMTP_WAIT_SECONDS = 10
SUBMISSION_PORT = 587

log = logging.getLogger(__name__)


def clean_email(text: str) -> str:
    """The one spelling under which an address is stored."""
    try:
        return validate_email(text.strip(), check_deliverability=False).normalized.lower()
    except EmailNotValidError as error:
        raise Refusal(str(error), "email") from error


def can_send_mail() -> bool:
    return current_config().smtp_url is not None


def send_mail(recipient: str, subject: str, template: str, **values: object) -> bool:
    """Whether a mail server took the message. Its text is templates/mail/<template>.txt."""
    config = current_config()
    if not config.smtp_url:
        return False
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = config.mail_sender, recipient, subject
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=message["From"].addresses[0].domain)
    message.set_content(render_template(f"mail/{template}.txt", **values))
    try:
        _deliver(message, config.smtp_url)
    except OSError as error:
        log.error("Mail could not be sent: %r", error)
        return False
    return True


def _deliver(message: EmailMessage, url: SplitResult) -> None:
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
            smtp.login(unquote(url.username), unquote(url.password or ""))
        smtp.send_message(message)
