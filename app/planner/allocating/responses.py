"""What the rows are expected to bring for given amounts, whichever method chose those.

Amounts are rows, or anything × rows, for the planned period.
"""

from dataclasses import dataclass

from app.engine import forecast, money
from app.engine.assessment import Belief, Ranges
from app.records.arrays import Floats


@dataclass(frozen=True, eq=False)
class SpendResponse:
    """For money, which has diminishing returns and may go unspent."""

    model: money.Model
    part: float  # of a whole planned period; less than one where the end date cuts a week short

    @property
    def success_size(self) -> float:
        return self.model.success_size

    def forecast(self, amounts: Floats) -> money.Forecast:
        return money.forecast(self.model, amounts / self.part, self.part)  # type: ignore[arg-type]

    def expected(self, amounts: Floats) -> tuple[Floats, Ranges]:
        """The spend, and the successes without the noise of counting them."""
        whole = money.expected(self.model, amounts / self.part)
        successes = (self.part * each for each in (whole.rows.estimate, whole.rows.low, whole.rows.high))
        return whole.spend * self.part, Ranges(*successes)

    def mean(self, amounts: Floats) -> Floats:
        return self.expected(amounts)[1].estimate

    def rates(self, amounts: Floats) -> Ranges:
        return money.rates(self.model, amounts / self.part)

    def marginal(self, amounts: Floats) -> Floats:
        return money.marginal_returns(self.model, amounts / self.part)


@dataclass(frozen=True, eq=False)
class TrialResponse:
    """For trials, which are all used, and each as good as the last."""

    belief: Belief

    @property
    def success_size(self) -> float:
        return self.belief.success_size

    def forecast(self, amounts: Floats) -> money.Forecast:
        rows, total = forecast.forecast(self.belief, amounts), forecast.total_forecast(self.belief, amounts)
        return money.Forecast(amounts, rows, total)

    def mean(self, amounts: Floats) -> Floats:
        return forecast.expected(self.belief, amounts)

    def rates(self, amounts: Floats) -> Ranges:
        return forecast.rates(self.belief, amounts)

    def marginal(self, amounts: Floats) -> Floats:
        return self.rates(amounts).estimate


Response = SpendResponse | TrialResponse
