"""The slow part of a plan: fitting the engine's model. A fit can be stored, and used while it still holds."""

from dataclasses import dataclass, fields, replace
from hashlib import sha256
from typing import Any

import numpy as np

from app.engine import adaptive, money
from app.engine.observations import Mark, Observations
from app.planner.observing.observe import Observed
from app.records.arrays import Flags
from app.records.settings import Aim, Method, Settings

ENGINE_VERSION = "2"  # raised whenever the same results and settings would give another split


@dataclass(frozen=True, eq=False)
class Fitted:
    digest: str  # of all that it was fitted to
    for_money: money.Fit | None = None  # whatever the method, since forecasts rest on it too
    for_trials: adaptive.Fit | None = None


def fit(observed: Observed, settings: Settings, earlier: Fitted | None = None) -> Fitted:
    """The earlier fit if it is of these very results, and otherwise a new one."""
    is_bandit = (settings.method, settings.aim) == (Method.ADAPTIVE, Aim.EARN)
    if not (observed.rows and (settings.goal.is_money or is_bandit)):
        return Fitted("")
    evidence = evidence_of(observed)
    digest = _digest(evidence)
    if earlier and earlier.digest == digest:
        return earlier
    counted = as_counted(evidence)
    if not settings.goal.is_money:
        return Fitted(digest, for_trials=adaptive.fit(counted))
    # Broken periods still show what was spent, unless there are no others.
    return Fitted(digest, for_money=money.fit(evidence if counted.exposure.any() else counted))


def evidence_of(observed: Observed) -> Observations:
    """The results that can be compared: those of other objectives count other things."""
    reported = observed.observations
    if observed.other_successes is None:
        return reported
    own = replace(reported, successes=np.maximum(reported.successes - observed.other_successes, 0))
    return without(own, ~observed.comparable)


def as_counted(evidence: Observations) -> Observations:
    """For the methods that know nothing of marks and multipliers."""
    sound = without(evidence, marked_broken(evidence))
    if evidence.worth is None:
        return sound
    return replace(sound, successes=sound.successes * evidence.worth, worth=None)


def without(observations: Observations, cells: Flags) -> Observations:
    """As if the rows had not run in these cells, which are periods × rows, or whole rows."""
    if not cells.any():
        return observations
    blanks = dict.fromkeys(("trials", "successes", "spend", "clicks", "orders"), 0.0) | {"budgets": np.nan}
    kept: dict[str, Any] = {
        name: np.where(cells, blank, values)
        for name, blank in blanks.items()
        if (values := getattr(observations, name)) is not None
    }
    return replace(observations, **kept)


def marked_broken(observations: Observations) -> Flags:
    """Periods × rows."""
    marks = observations.marks
    return np.zeros(observations.successes.shape, bool) if marks is None else marks == Mark.BROKEN


def _digest(observations: Observations) -> str:
    digest = sha256(ENGINE_VERSION.encode())
    for field in fields(observations):
        value = getattr(observations, field.name)
        digest.update(f"{field.name}{np.shape(value)}".encode())
        digest.update(b"" if value is None else np.ascontiguousarray(value).data)
    return digest.hexdigest()
