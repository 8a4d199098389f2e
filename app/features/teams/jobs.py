"""Mail that is sent after the answer, so that the time an answer takes does not tell who has an account."""

from app.features.teams.service import users
from app.jobs import Pool, job


@job(Pool.WAITING)
def mail_reset_link(email: str, start_of_link: str) -> None:
    users.mail_reset_link(email, start_of_link)
