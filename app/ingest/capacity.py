"""How much one campaign holds."""

from app.records.errors import Refusal
from app.records.results import Results
from app.records.retired import retired

MAX_ADS = 10_000  # retired ones count towards no limit
MAX_CELLS = 4_000_000  # ads × periods, which is what the engine keeps in memory
MAX_OUTCOMES = 20
MAX_OUTCOME_NAME_LENGTH = 60
MAX_VALUE = 10**12  # a column holds nine times as much


def check_capacity(results: Results) -> None:
    periods = len(results.periods)
    if len(results) > MAX_CELLS:
        raise Refusal(f"A campaign holds up to {MAX_CELLS:,} results, and this would make {len(results):,}.")
    if (ads := len(results.ads)) > MAX_ADS or ads * periods > MAX_CELLS:
        ads -= int(retired(results).sum())
    if ads > MAX_ADS:
        raise Refusal(f"A campaign holds up to {MAX_ADS:,} ads at a time, and this would make {ads:,}.")
    if ads * periods > MAX_CELLS:
        raise Refusal(
            f"A campaign holds up to {MAX_CELLS:,} running ads × periods, "
            f"and this would make {ads:,} × {periods:,}."
        )
    if ((results.values > MAX_VALUE) | (results.values < -MAX_VALUE)).any():
        raise Refusal(f"A result cannot be above {MAX_VALUE:,}.")
    _check_outcomes(results)
    if len({period.dated for period in results.periods}) > 1:
        raise Refusal("A campaign’s periods are either dates or numbers, and this would mix the two.")


def _check_outcomes(results: Results) -> None:
    if len(results.outcomes) > MAX_OUTCOMES:
        raise Refusal(f"A campaign has up to {MAX_OUTCOMES} outcomes of its own.", "outcomes")
    for outcome in results.outcomes:
        name = outcome.name
        if not (name.strip() and name.isprintable() and len(name) <= MAX_OUTCOME_NAME_LENGTH):
            raise Refusal(
                f"An outcome’s name is one line of up to {MAX_OUTCOME_NAME_LENGTH} characters.", "outcomes"
            )
        if results.column_keys.count(outcome.key) > 1:
            raise Refusal(f"A metric or another outcome is already called “{name}”.", "outcomes")
