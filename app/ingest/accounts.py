"""Finds the ad accounts of new results among the stored ones, and brings their money into one currency."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from app.ingest.matching import match_ads
from app.records.ads import Ad, AdAccount, account_key, accounts_of, holders_of
from app.records.errors import Question
from app.records.results import IS_MONEY, Results


class RateQuestion(Question):
    def __init__(self, currency: str, campaign_currency: str) -> None:
        super().__init__(
            f"These amounts are in {currency}, but the campaign’s currency is {campaign_currency}. "
            f"How many {campaign_currency} is 1 {currency} worth?",
            "rates",
        )
        self.currency = currency


class Joined(NamedTuple):
    """Both tables name each account alike, and hold all the accounts."""

    stored: Results
    incoming: Results  # with its results in the campaign's currency
    currencies: list[str]  # what each new ad's amounts were said to be in; empty if nothing said
    rates: dict[str, Decimal]  # those that were used


def join_accounts(
    stored: Results, incoming: Results, stated: Sequence[str], currency: str, rates: Mapping[str, float]
) -> Joined:
    """`stated` is what the new amounts may be in, likeliest first, where their account does not say."""
    told = [
        account or AdAccount(ad.channel, ad.account_id, ad.account)
        for ad, account in zip(incoming.ads, accounts_of(incoming.ads, incoming.accounts), strict=True)
    ]
    earlier = _stored_accounts(stored.accounts, list(dict.fromkeys(told)))
    known_rates = {account.currency: account.rate for account in stored.accounts if account.rate}
    currencies = [
        _currency(account, earlier.get(account), stated, [currency, *known_rates]) for account in told
    ]
    with_money = {told[at] for at in _ads_with_money(incoming)}

    joined: dict[tuple[AdAccount, str], AdAccount] = {}
    for account, code in dict.fromkeys(zip(told, currencies, strict=True)):
        old = earlier.get(account) or replace(account, currency="", rate=None)
        new = _updated(old, account)
        if code in ("", currency) or account not in with_money:
            new = replace(new, currency=old.currency or (code if code == currency else ""))
        else:
            given = Decimal(str(rates[code])) if code in rates else account.rate
            rate = given or (old.rate if old.currency == code else None) or known_rates.get(code)
            if not rate:
                raise RateQuestion(code, currency)
            new = replace(new, currency=code, rate=rate)
        joined[account, code] = new

    own = [joined[pair] for pair in zip(told, currencies, strict=True)]
    used = [
        account.rate if code == account.currency else None
        for account, code in zip(own, currencies, strict=True)
    ]
    renewed = {earlier[account]: new for (account, _), new in joined.items() if account in earlier}
    accounts = [*(renewed.get(account, account) for account in stored.accounts), *joined.values()]
    worth_keeping = {
        account_key(each.place): each for each in accounts if each.is_named or each.rate or each.time_zone
    }
    stored = moved_to(
        stored, [each and renewed.get(each) for each in accounts_of(stored.ads, stored.accounts)]
    )
    incoming = converted(moved_to(incoming, own), used)
    return Joined(
        replace(stored, accounts=tuple(worth_keeping.values())),
        replace(incoming, accounts=tuple(worth_keeping.values())),
        currencies,
        {code: rate for code, rate in zip(currencies, used, strict=True) if rate},
    )


def converted(results: Results, rates: Sequence[Decimal | None]) -> Results:
    """With each ad's spend and revenue multiplied by its rate."""
    if not any(rates):
        return results
    values = results.values.copy()
    values[:, IS_MONEY] *= np.array([float(rate or 1) for rate in rates])[results.ad_index, None]
    return replace(results, values=values)


def moved_to(results: Results, accounts: Sequence[AdAccount | None]) -> Results:
    """With each ad naming the account that is given for it, and each holder that of its ads."""
    ads = [_in(ad, account) if account else ad for ad, account in zip(results.ads, accounts, strict=True)]
    if all(new is old for new, old in zip(ads, results.ads, strict=True)):
        return results
    homes = {account_key(ad): account for ad, account in zip(results.ads, accounts, strict=True) if account}
    holders = [
        replace(holder, place=_in(holder.place, home))
        if (home := homes.get(account_key(holder.place)))
        else holder
        for holder in results.holders
    ]
    return replace(results, ads=tuple(ads), holders=tuple(holders))


def in_use(results: Results) -> Results:
    """Without the accounts and holders that have no ad."""
    accounts = {id(account) for account in accounts_of(results.ads, results.accounts)}
    holders = {id(holder) for holder in holders_of(results.ads, results.holders)}
    return replace(
        results,
        accounts=tuple(account for account in results.accounts if id(account) in accounts),
        holders=tuple(holder for holder in results.holders if id(holder) in holders),
    )


def _in(ad: Ad, account: AdAccount) -> Ad:
    currency = account.currency if account.rate and not account.is_named else ""
    if (ad.account, ad.account_id, ad.currency) == (account.name, account.account_id, currency):
        return ad
    return replace(ad, account=account.name, account_id=account.account_id, currency=currency)


def _stored_accounts(stored: Sequence[AdAccount], told: Sequence[AdAccount]) -> dict[AdAccount, AdAccount]:
    """For those with a name or an ID. They are matched as ads would be."""
    old, new = ([account for account in side if account.is_named] for side in (stored, told))
    as_ads = ([Ad(each.name, each.channel, ad_id=_bare_id(each)) for each in side] for side in (old, new))
    return {new[one]: old[other] for one, other in match_ads(*as_ads).items()}


def _bare_id(account: AdAccount) -> str:
    return account_key(account.place)[1] if account.account_id else ""


def _updated(old: AdAccount, new: AdAccount) -> AdAccount:
    return replace(
        old,
        account_id=old.account_id or new.account_id,
        name=new.name or old.name,
        time_zone=new.time_zone or old.time_zone,
    )


def _currency(told: AdAccount, stored: AdAccount | None, stated: Sequence[str], usual: list[str]) -> str:
    """A report that names an account and no currency is in that account's."""
    own = stored.currency if stored else ""
    if told.currency:
        return told.currency
    if stated:
        return next((code for code in (own, *usual) if code in stated), stated[0])
    return own


def _ads_with_money(results: Results) -> list[int]:
    spending = np.unique(results.ad_index[(results.values[:, IS_MONEY] > 0).any(axis=1)]).tolist()
    holders = holders_of(results.ads, results.holders)
    return [*spending, *(at for at, holder in enumerate(holders) if holder and holder.budgets)]
