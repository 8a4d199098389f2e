"""Finds the ad accounts of new results among the stored ones, and converts money between currencies."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from app import formats
from app.ingest.checks import check_rate
from app.ingest.holders import Currency, scaled
from app.ingest.matching import match_ads
from app.records.ads import Ad, AdAccount, account_key, accounts_of, bare_account_id, holders_of
from app.records.declaring import About, Unit, rewritten
from app.records.errors import Question
from app.records.outcomes import BusinessData
from app.records.results import Results
from app.records.settings import Settings


class RateQuestion(Question):
    def __init__(self, currency: str, campaign_currency: str) -> None:
        super().__init__(
            f"These amounts are in {currency}, but the campaign’s currency is {campaign_currency}. "
            f"How many {campaign_currency} is 1 {currency} worth?",
            "rates",
        )
        self.currency = currency


def join_accounts(
    stored: Results, incoming: Results, stated: Sequence[str], currency: str, rates: Mapping[str, float]
) -> tuple[Results, Results, list[Currency]]:
    """Name each account alike in both tables, and convert the new results to the campaign's `currency`.

    `stated` is what the new amounts may be in, likeliest first, where their account does not say.
    The stored table gets all the accounts. The list gives the currency that each new ad's amounts were in.
    """
    told = described_accounts(incoming)
    earlier = _stored_accounts(stored.accounts, list(dict.fromkeys(told)))
    remembered = {account.currency: account.rate for account in stored.accounts if account.rate}
    given = {code: Decimal(str(rate)) for code, rate in rates.items()}
    is_in_currency = currency in stated or not stated  # as the rates of its own accounts then are
    with_money = {told[at] for at in _ads_with_money(incoming)}
    joined: dict[AdAccount, AdAccount] = {}
    used: dict[AdAccount, Currency] = {}
    for account in dict.fromkeys(told):
        old = earlier.get(account) or replace(account, currency="", rate=None)
        code = account.currency or _likeliest(stated, old.currency, [currency, *remembered])
        new = _updated(old, account)
        if account.currency == currency and not stated:
            new = replace(new, currency=code, rate=None)  # the platform's word; a file may be converted
        elif code == currency:
            new = replace(new, currency=old.currency or code)
        elif code and account in with_money:
            own_rate = old.rate if old.currency == code else None
            told_rate = account.rate if is_in_currency else None
            if not (rate := given.get(code) or told_rate or own_rate or remembered.get(code)):
                raise RateQuestion(code, currency)
            new = replace(new, currency=code, rate=rate)
        joined[account], used[account] = new, (code, new.rate if code == new.currency else None)

    renewed = {old: joined[account] for account, old in earlier.items()}
    accounts = _worth_keeping([*(renewed.get(each, each) for each in stored.accounts), *joined.values()])
    homes = [account and renewed.get(account) for account in accounts_of(stored.ads, stored.accounts)]
    incoming, were_in = moved_to(incoming, [joined[each] for each in told]), [used[each] for each in told]
    stored = replace(moved_to(stored, homes), accounts=accounts)
    return stored, _converted(incoming, [rate for _, rate in were_in]), were_in


def on_their_channels(
    accounts: tuple[AdAccount, ...], before: Sequence[Ad], after: Sequence[Ad]
) -> tuple[AdAccount, ...]:
    """Give an account without a channel that of its ads, which they may have gained by being matched."""
    if all(account.channel or not account.is_named for account in accounts):
        return accounts
    pairs = zip(accounts_of(before, accounts), after, strict=True)
    placed = {replace(home, channel=ad.channel): None for home, ad in pairs if home and home.is_named}
    return _worth_keeping([*accounts, *placed, *accounts])


def described_accounts(results: Results) -> list[AdAccount]:
    """Return the record of each ad's account, or else what the ad itself says of the account."""
    known = zip(results.ads, accounts_of(results.ads, results.accounts), strict=True)
    return [account or AdAccount(ad.channel, ad.account_id, ad.account) for ad, account in known]


def _converted(results: Results, rates: Sequence[Decimal | None]) -> Results:
    """Multiply each ad's money by its rate."""
    if not any(rates):
        return results
    values = results.values.copy()
    values[:, results.is_money] *= np.array([float(rate or 1) for rate in rates])[results.ad_index, None]
    return replace(results, values=values)


def moved_to(results: Results, accounts: Sequence[AdAccount | None]) -> Results:
    """Put each ad into the account that is given for it. The holders follow their ads."""
    ads = [_in(ad, account) if account else ad for ad, account in zip(results.ads, accounts, strict=True)]
    if all(new is old for new, old in zip(ads, results.ads, strict=True)):
        return results
    homes = {account_key(ad): account for ad, account in zip(results.ads, accounts, strict=True) if account}
    pairs = ((holder, homes.get(account_key(holder.place))) for holder in results.holders)
    holders = tuple(
        replace(holder, place=_in(holder.place, home)) if home else holder for holder, home in pairs
    )
    return replace(results, ads=tuple(ads), holders=holders)


def in_use(results: Results) -> Results:
    """Drop the accounts and holders that have no ad."""
    accounts = {id(account) for account in accounts_of(results.ads, results.accounts)}
    holders = {id(holder) for holder in holders_of(results.ads, results.holders)}
    return replace(
        results,
        accounts=tuple(account for account in results.accounts if id(account) in accounts),
        holders=tuple(holder for holder in results.holders if id(holder) in holders or holder.row_key),
    )


def without_ads(results: Results, ad_ids: Collection[int | None]) -> Results:
    """Drop these ads, which have no rows, with their aliases and what was ticked for them."""
    aliases = tuple(alias for alias in results.aliases if alias.ad_id not in ad_ids)
    keys = set(map(str, ad_ids))
    holders = tuple(holder for holder in results.holders if holder.row_key not in keys)
    kept = results.on_ads(tuple(ad for ad in results.ads if ad.id not in ad_ids))
    return replace(kept, aliases=aliases, holders=holders)


def _in(ad: Ad, account: AdAccount) -> Ad:
    currency = account.currency if account.rate and not account.is_named else ""
    place = ad.channel or account.channel, account.name, account.account_id, currency
    if place == (ad.channel, ad.account, ad.account_id, ad.currency):
        return ad
    return replace(
        ad, channel=place[0], account=account.name, account_id=account.account_id, currency=currency
    )


def _stored_accounts(stored: Sequence[AdAccount], told: Sequence[AdAccount]) -> dict[AdAccount, AdAccount]:
    """Find the stored record of each told account that has a name or an ID. They are matched as ads are."""
    old, new = ([account for account in side if account.is_named] for side in (stored, told))
    olds, news = (
        [Ad(each.name, each.channel, ad_id=bare_account_id(each.account_id)) for each in side]
        for side in (old, new)
    )
    return {new[one]: old[other] for one, other in match_ads(olds, news).items()}


def _updated(old: AdAccount, new: AdAccount) -> AdAccount:
    return replace(
        old,
        channel=old.channel or new.channel,
        account_id=old.account_id or new.account_id,
        name=new.name or old.name,
        time_zone=new.time_zone or old.time_zone,
    )


def _likeliest(stated: Sequence[str], own: str, usual: list[str]) -> str:
    """Choose among the stated currencies. A report that states none is in its account's own."""
    return next((code for code in (own, *usual) if code in stated), stated[0]) if stated else own


def _worth_keeping(accounts: Iterable[AdAccount]) -> tuple[AdAccount, ...]:
    """Keep the last record of each account. A nameless account in the campaign's currency needs none."""
    telling = (each for each in accounts if each.is_named or each.rate or each.time_zone)
    return tuple({account_key(each.place): each for each in telling}.values())


def _ads_with_money(results: Results) -> list[int]:
    spends = (np.abs(results.values[:, results.is_money]) > 0).any(axis=1)
    spending = np.unique(results.ad_index[spends]).tolist()
    holders = holders_of(results.ads, results.holders)
    return [*spending, *(at for at, holder in enumerate(holders) if holder and holder.budgets)]


def results_in(results: Results, old: str, new: str, rate: Decimal) -> Results:
    """Convert the results to the campaign's new currency. Each ad account keeps its own, and its budgets.

    A rate of 1 means that the old currency was a wrong label.
    """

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
    return in_use(_converted(results, [rate] * len(results.ads)))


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
