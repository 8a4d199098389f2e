"""How much one campaign holds."""

from app.records.errors import Refusal
from app.records.results import Results

MAX_ADS = 10_000
MAX_CELLS = 4_000_000  # ads × periods, which is what the engine keeps in memory
MAX_VALUE = 10**12  # a column holds nine times as much


def check_capacity(results: Results) -> None:
    ads, periods = len(results.ads), len(results.periods)
    if ads > MAX_ADS:
        raise Refusal(f"A campaign holds up to {MAX_ADS:,} ads, and this would make {ads:,}.")
    if ads * periods > MAX_CELLS:
        raise Refusal(
            f"A campaign holds up to {MAX_CELLS:,} ads × periods, and this would make {ads:,} × {periods:,}."
        )
    if (results.values > MAX_VALUE).any():
        raise Refusal(f"A result cannot be above {MAX_VALUE:,}.")
    if len({period.dated for period in results.periods}) > 1:
        raise Refusal("A campaign’s periods are either dates or numbers, and this would mix the two.")
