"""Two-factor sign-in: codes from an authenticator app (RFC 6238), and recovery codes for when it is lost."""

import re
import secrets
import textwrap
import time

import pyotp
from pyotp.utils import strings_equal

from app.features.teams.service.users import confirm_password
from app.http.throttling import forgive, throttle
from app.mail import notify
from app.records.errors import Refusal
from app.store.database import transaction
from app.store.encryption import WrongKey, decrypt, encrypt
from app.store.users import Purpose, User, add_token, claim_totp_step, revoke_tokens, spend_token

RECOVERY_CODES = 8
RECOVERY_CODE_BYTES = 14  # 112 bits, too many to guess even from a stolen hash
STEPS_OF_DRIFT = 1  # a phone's clock may be off by this many 30-second steps


def new_key() -> str:
    return pyotp.random_base32()


def setup_uri(user: User, key: str) -> str:
    return pyotp.TOTP(key).provisioning_uri(user.email, issuer_name="Apportion")


@transaction()
def turn_on(user: User, password: str, key: str, code: str) -> list[str]:
    """Returns the recovery codes, which cannot be shown again. Ends the sessions that began without it."""
    confirm_password(user, password)
    step = _step_of(key, _bare(code))
    if step is None:
        raise Refusal("That code is not right. Enter the one that your app shows now.", "code")
    user.totp_key, user.totp_step = encrypt(key), step
    revoke_tokens(user, Purpose.SESSION)
    codes = _replace_recovery_codes(user)
    _notify(user, "on")
    return codes


@transaction()
def turn_off(user: User) -> None:
    if not user.totp_key:
        return
    user.totp_key = user.totp_step = None
    revoke_tokens(user, Purpose.RECOVERY)
    _notify(user, "off")


@transaction()
def check_code(user: User, code: str) -> None:
    """Accepts a code from the app, or a recovery code, once."""
    throttle("code", user.id)
    if not (spend_token(user, Purpose.RECOVERY, _bare(code)) or _spend_app_code(user, _bare(code))):
        raise Refusal("That code is not right, or has been used already.", "code")
    revoke_tokens(user, Purpose.AWAITING_CODE)
    forgive("code", user.id)


def _spend_app_code(user: User, code: str) -> bool:
    try:
        step = _step_of(decrypt(user.totp_key), code) if user.totp_key else None
    except WrongKey as error:
        advice = "Enter a recovery code, or tell whoever runs this site that its encryption key is missing."
        raise Refusal(f"Your app’s codes cannot be checked. {advice}", "code") from error
    return step is not None and claim_totp_step(user, step)


def _replace_recovery_codes(user: User) -> list[str]:
    codes = [secrets.token_hex(RECOVERY_CODE_BYTES) for _ in range(RECOVERY_CODES)]
    revoke_tokens(user, Purpose.RECOVERY)
    for code in codes:
        add_token(user, Purpose.RECOVERY, code, lifetime=None)
    return ["-".join(textwrap.wrap(code, 7)) for code in codes]


def _step_of(key: str, code: str) -> int | None:
    totp = pyotp.TOTP(key)
    now = int(time.time()) // totp.interval
    steps = range(now - STEPS_OF_DRIFT, now + STEPS_OF_DRIFT + 1)
    return next((step for step in steps if strings_equal(totp.generate_otp(step), code)), None)


def _bare(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()


def _notify(user: User, state: str) -> None:
    what = f"Two-factor sign-in was turned {state}"
    notify(user.email, f"{what} at Apportion", what)
