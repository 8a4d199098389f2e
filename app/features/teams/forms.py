"""The forms of the account and team pages. The use cases check what is typed in them."""

from flask_wtf import FlaskForm
from wtforms import EmailField, Field, PasswordField, SelectChoice, SelectField, StringField
from wtforms.validators import InputRequired

from app.features.teams.service.users import MIN_LENGTH
from app.store.teams import MAX_TEAM_NAME_LENGTH, Role


def _email(label: str = "Email") -> Field:
    return EmailField(label, [InputRequired()], render_kw={"autocomplete": "username"})


def _password(label: str = "Password") -> Field:
    return PasswordField(label, [InputRequired()], render_kw={"autocomplete": "current-password"})


def _new_password(label: str = "New password") -> Field:
    return PasswordField(
        label,
        [InputRequired()],
        description=f"At least {MIN_LENGTH} characters. A few unrelated words work well.",
        render_kw={"autocomplete": "new-password", "minlength": MIN_LENGTH},
    )


def _code() -> Field:
    return StringField("Code", [InputRequired()], render_kw={"autocomplete": "one-time-code"})


class SignUpForm(FlaskForm):
    email = _email()
    password = _new_password("Password")


class SignInForm(FlaskForm):
    email = _email()
    password = _password()


class CodeForm(FlaskForm):
    code = _code()


class ForgotForm(FlaskForm):
    email = _email()


class ResetForm(FlaskForm):
    password = _new_password()


class ChangePasswordForm(FlaskForm):
    current_password = _password("Current password")
    password = _new_password()


class ChangeEmailForm(FlaskForm):
    email = _email("New email")
    current_password = _password()


class ConfirmForm(FlaskForm):
    current_password = _password()


class TwoFactorForm(FlaskForm):
    code = _code()
    current_password = _password("Your password")


class TeamForm(FlaskForm):
    name = StringField("Team name", [InputRequired()], render_kw={"maxlength": MAX_TEAM_NAME_LENGTH})


class DeleteTeamForm(FlaskForm):
    confirmation = StringField("Type the team’s name to confirm", [InputRequired()])


class RoleForm(FlaskForm):
    role = SelectField("Role", choices=[SelectChoice(role.name, role.label) for role in Role])


class InviteForm(FlaskForm):
    email = EmailField("Email (optional)")
    role = SelectField(
        "Role", choices=[SelectChoice(role.name, role.label) for role in (Role.VIEWER, Role.EDITOR)]
    )
