"""Converts all that a campaign holds, when its currency changes."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from app import formats
from app.ingest.accounts import RateQuestion, converted, in_use, moved_to
from app.ingest.checks import check_rate
from app.ingest.holders import scaled
from app.records.ads import AdAccount, accounts_of
from app.records.declaring import About, Unit, rewritten
from app.records.outcomes import BusinessData
from app.records.results import Results
from app.records.settings import Settings


def results_in(results: Results, old: str, new: str, rate: Decimal) -> Results:
    """An ad account keeps its currency and budgets. A rate of 1 means that the old one was a wrong label."""

    def rerated(account: AdAccount) -> AdAccount:
        if account.currency == new or (rate == 1 and account.currency == old):
            return replace(account, currency=new, rate=None)
        return replace(account, rate=(account.rate or 1) * rate) if account.currency else account

    homes = accounts_of([holder.place for holder in results.holders], results.accounts)
    holders = tuple(
        holder if holder.unit or (home and home.currency and not holder.row_key) else scaled(holder, rate)
        for holder, home in zip(results.holders, homes, strict=True)
    )
    accounts = [account and rerated(account) for account in accounts_of(results.ads, results.accounts)]
    results = moved_to(
        replace(results, accounts=tuple(map(rerated, results.accounts)), holders=holders), accounts
    )
    own = _at_rate(BusinessData(results.sales, results.tallies), rate)
    results = replace(results, sales=own.sales, tallies=own.tallies)
    return in_use(converted(results, [rate] * len(results.ads)))


def in_currency(data: BusinessData, currency: str, rates: Mapping[str, float]) -> BusinessData:
    has_money = any(each.revenue for each in data.sales) or any(each.amount for each in data.tallies)
    if not has_money or data.currency in ("", currency):
        return data
    if (rate := rates.get(data.currency)) is None:
        raise RateQuestion(data.currency, currency)
    check_rate(rate, "rates")
    return replace(_at_rate(data, Decimal(str(rate))), currency=currency)


def _at_rate(data: BusinessData, rate: Decimal) -> BusinessData:
    def times(amount: float | None) -> float | None:
        return amount and round(amount * float(rate), 6)

    return replace(
        data,
        sales=tuple(replace(each, revenue=times(each.revenue)) for each in data.sales),
        tallies=tuple(replace(each, amount=times(each.amount)) for each in data.tallies),
    )


def settings_in(settings: Settings, currency: str, rate: Decimal) -> Settings:
    def convert(about: About, value: Any) -> Any:
        if not settings.is_in_currency(about.unit):
            return value
        if about.unit is Unit.BUDGET:
            return round(value * rate, formats.minor_digits(currency))
        return Decimal(f"{round(value * rate, 6).normalize():f}")

    return rewritten(settings, convert)
