"""Mail that is sent after the answer, so that the time an answer takes does not tell who has an account."""

from app.jobs import Pool, job
from app.users import passwords


@job(Pool.WAITING)
def mail_reset_link(email: str, start_of_link: str) -> None:
    passwords.mail_reset_link(email, start_of_link)
