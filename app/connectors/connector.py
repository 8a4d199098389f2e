"""How a platform is called, and what the connectors to ad platforms and to sales offer."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from operator import add
from typing import Any, ClassVar, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
import stamina

from app.connectors.http import Http, RemoteError, Reply, Unavailable
from app.formats import WHOLE_BUDGETS, money
from app.records.ads import (
    NAMES_AND_IDS,
    Ad,
    BudgetKind,
    Delivery,
    Level,
    best_delivery,
    level_of,
    shared_place,
)
from app.records.outcomes import Sale
from app.records.results import Period
from app.records.sources import Credentials, LiveBudget, PlatformAccount, Selection, Simulation

ATTEMPTS = 4
LONGEST_WAIT_SECONDS = 60  # a longer one is left to `sit_out`
MAX_CALLS = 5_000  # by one connector, so that paging without an end does end
POLL_SECONDS = (0, 1, 2, 4, 10, 10, *[30] * 40)
_LONGEST_QUOTE = 300
_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)

Answer = TypeVar("Answer")


class AccessEnded(RemoteError):
    """The token has expired or was revoked. Only connecting again helps."""


class TokenExpired(AccessEnded):
    """The short-lived access token was turned down. The refresh token may give another."""


class Throttled(Unavailable):
    """Turned away by a rate limit. Nothing was done, so even a write can be sent again."""


class Row(NamedTuple):
    """One ad or platform campaign on one day."""

    ad: Ad
    day: date
    impressions: float = 0
    clicks: float = 0
    conversions: float = 0
    spend: float = 0
    revenue: float = 0
    lost_share: float | None = None  # only in a row for a whole platform campaign

    @property
    def figures(self) -> tuple[float, ...]:
        """In the order of `METRICS`."""
        return self[2:7]

    @property
    def key(self) -> tuple[str, str, str]:
        return (
            self.ad.campaign_id,
            self.ad.group_id,
            self.ad.ad_id,
        )  # on Google, one ad can be in several groups


class Client(ABC):
    """One user's access to one platform, for the length of one job or request."""

    name: ClassVar[str]
    restated_days: ClassVar[int]  # how far back the platform may still change its figures
    corrects_at: ClassVar[int | None] = None  # the hour in UTC after which yesterday is worth pulling again
    first_days: ClassVar[int] = 90  # how far back the first pull goes
    unfinished_days: ClassVar[int] = 1  # today's figures are only a part of a day
    how_to_connect: ClassVar[str]  # without the operator's app
    token_name: ClassVar[str] = "Access token"
    needs: ClassVar[tuple[str, ...]] = ("token", "client_id", "client_secret")  # of the `Credentials`
    may_need: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, http: Http, credentials: Credentials, before_call: Callable[[], None] = lambda: None
    ) -> None:
        self.http = http
        self.credentials = credentials  # replaced whenever the platform hands out a new token
        self.before_call = before_call
        self.sit_out: Callable[[Throttled], bool] = lambda _: False  # whether it has waited for its end
        self.only_reads = False
        self.calls = 0
        self.notes: list[str] = []  # what the user should know that it could not read
        self.access_token = ""  # the short-lived one, on platforms that have one

    def consent_url(self, redirect_uri: str, state: str) -> str:
        """Where the user goes to give their permission, on a platform that `needs` a token."""
        raise NotImplementedError

    def redeem(self, code: str, redirect_uri: str) -> None:
        """Exchange the code that the user comes back with for `credentials`."""
        raise NotImplementedError

    @abstractmethod
    def accounts(self) -> list[PlatformAccount]: ...

    def account(self, account_id: str) -> PlatformAccount:
        if found := next((each for each in self.accounts() if each.id == account_id), None):
            return found
        raise RemoteError("This connection cannot see that account.", "account_id")

    @abstractmethod
    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        """The names of what can be counted, by key. The first is the usual choice."""

    @abstractmethod
    def headers(self, account: PlatformAccount | None) -> dict[str, str]:
        """Those that say who is calling."""

    @abstractmethod
    def check(self, reply: Reply) -> None:
        """Raise the error that the reply's body holds, whatever its status."""

    def call(
        self,
        method: str,
        url: str,
        answer: type[Answer],
        account: PlatformAccount | None = None,
        *,
        writes: bool = False,
        **content: Any,
    ) -> Answer:
        """A read is repeated after a passing fault. A write is not, as the budget may change meanwhile."""

        def once() -> Answer:
            return self.decode(self.send(method, url, self.headers(account), **content), answer)

        def patiently() -> Answer:
            while True:
                try:
                    return retrying(once, Unavailable)()
                except Throttled as limit:
                    if not self.sit_out(limit):
                        raise

        if writes and self.only_reads:
            raise RemoteError("This connection may only read just now.")
        attempt = once if writes else patiently
        try:
            return attempt()
        except TokenExpired:
            self.access_token = ""
            return attempt()

    def send(self, method: str, url: str, headers: Mapping[str, str] | None = None, **content: Any) -> Reply:
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise RemoteError(f"{self.name} sent more pages than we read. Choose fewer campaigns.")
        self.before_call()
        return self.http.send(method, url, headers, **content)

    def decode(self, reply: Reply, answer: type[Answer]) -> Answer:
        self.check(reply)
        if reply.status == 429:
            raise self.throttled(reply.retry_after)
        if reply.status != 200:
            kind = Unavailable if reply.is_passing_fault else RemoteError
            raise kind(f"{self.name} answered with an error (HTTP {reply.status}).")
        try:
            return msgspec.json.decode(reply.body, type=answer, strict=False)
        except _MALFORMED as error:
            unreadable = self.unreadable()
            unreadable.add_note(str(error))  # which names the field, and is for `check-connection`
        raise unreadable

    def polls(self) -> Iterator[None]:
        """Yields whenever it is time to look at an ordered report again, until patience runs out."""
        for seconds in POLL_SECONDS:
            time.sleep(seconds)
            yield
        raise Unavailable(f"{self.name} did not finish its report.")

    def quote(self, message: str) -> str:
        """A platform's own words, made safe to keep and show: some repeat the token that they were sent."""
        held = self.credentials
        for secret in filter(None, (held.token, held.client_secret, held.developer_token, self.access_token)):
            message = message.replace(secret, "…")
        return "“" + " ".join(message.replace("\0", " ").split())[:_LONGEST_QUOTE] + "”"

    def refusal(self, message: str) -> RemoteError:
        return RemoteError(f"{self.name} refused: {self.quote(message)}")

    def fault(self, message: str) -> Unavailable:
        return Unavailable(f"{self.name} has a fault of its own: {self.quote(message)}")

    def throttled(self, wait: float | None) -> Throttled:
        how_long = f" for about {round(wait / 60)} minutes" if wait and wait > 2 * 60 else ""
        return Throttled(f"{self.name} is limiting how often we may ask{how_long}.", wait)

    def unreadable(self) -> Unavailable:
        return Unavailable(f"{self.name} sent an answer that is incomplete or cannot be read.")

    def ended(self, kind: type[AccessEnded] = AccessEnded) -> AccessEnded:
        return kind(f"{self.name} does not accept the token: it has expired or been revoked. Connect again.")


class Connector(Client):
    """An ad platform's client: it reports results, and sets and pauses budgets."""

    channel: ClassVar[str]  # as the reader names it, so that pulled and imported ads are the same ads
    lists_ended: ClassVar[bool] = True  # if not, an ad without a holder has been archived or deleted

    @abstractmethod
    def holders(self, account: PlatformAccount, campaign_ids: Sequence[str]) -> Iterable[LiveBudget]:
        """Those of at least these platform campaigns, or of all. Each that shares a budget comes singly."""

    @abstractmethod
    def rows(self, selection: Selection, days: Period, by_ad: bool) -> Iterable[Row]:
        """The daily results of at least the chosen platform campaigns, or of their ads."""

    @abstractmethod
    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        """Set a daily budget. After `Unavailable`, only reading it back tells whether that happened."""

    @abstractmethod
    def switch(self, account: PlatformAccount, place: Ad, on: bool) -> None:
        """Pause or resume an ad, a group or a platform campaign. It fails as `write` does."""

    @abstractmethod
    def is_on(self, account: PlatformAccount, place: Ad) -> bool | None:
        """Its own switch, whatever its parents' are. None once it has been archived or deleted."""

    def budgets(self, account: PlatformAccount, campaign_ids: Sequence[str] = ()) -> list[LiveBudget]:
        """Those that pay for these platform campaigns, or for all. A shared budget comes once."""
        found: list[LiveBudget] = []
        sharing: dict[str, list[LiveBudget]] = defaultdict(list)
        for holder in (unless_over(each, account) for each in self.holders(account, campaign_ids)):
            (sharing[holder.budget_id] if holder.kind is BudgetKind.SHARED else found).append(holder)
        found += map(_shared, sharing.values())
        wanted = set(campaign_ids)
        return [
            each for each in found if not wanted or wanted & {part.place.campaign_id for part in each.parts}
        ]

    def reread(self, account: PlatformAccount, budget: LiveBudget) -> LiveBudget | None:
        """None if it no longer holds a budget."""
        found = self.budgets(account, [each.place.campaign_id for each in budget.parts])
        return next((each for each in found if each.key == budget.key), None)

    def lowest(self, account: PlatformAccount, budget: LiveBudget) -> Decimal:
        """The lowest daily budget that can be set just now, as far as the platform says."""
        return budget.minimum or account.budget_unit

    def rehearse(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        """Raise what `write` would, as far as that can be known, and change nothing."""
        if budget.by_hand:
            raise RemoteError(budget.by_hand)
        if amount < budget.latest and amount < (lowest := self.lowest(account, budget)):
            raise RemoteError(f"{self.name} accepts no less than {money(lowest, account.currency)} today.")
        if budget.maximum and amount > max(budget.maximum, budget.latest):
            raise RemoteError(f"Its campaign is capped at {money(budget.maximum, account.currency)} a day.")

    def simulations(self, selection: Selection, campaign_ids: Sequence[str]) -> Iterable[Simulation]:
        """The platform's own, where it offers any that count the chosen conversion."""
        return ()


class SalesConnector(Client):
    """A client that reports the business's own sales, from all causes."""

    first_days = 730

    @abstractmethod
    def sales(self, selection: Selection, days: Period) -> list[Sale]:
        """One for each day, in order. The earliest days are left out if the platform no longer has them."""


def unless_over(budget: LiveBudget, account: PlatformAccount) -> LiveBudget:
    """A platform may call a holder active although its last day has passed."""
    is_over = budget.ends_on and budget.ends_on < account.today()
    return replace(budget, delivery=Delivery.ENDED) if is_over else budget


def _shared(members: list[LiveBudget]) -> LiveBudget:
    first = members[0]
    return LiveBudget(
        Level.CAMPAIGN,
        shared_place(first.place, first.budget_id, first.budget_name),
        BudgetKind.SHARED,
        best_delivery(each.delivery for each in members),
        first.amount,
        first.budget_id,
        budget_name=first.budget_name,
        members=tuple(members),
    )


class _Grant(msgspec.Struct):
    access_token: str = ""
    refresh_token: str = ""
    error: str = ""
    error_description: str = ""


class RefreshingClient(Client):
    """For platforms that follow RFC 6749: a lasting refresh token buys access tokens for an hour each."""

    token_name = "Refresh token"
    consent_page: ClassVar[str]
    consent_options: ClassVar[Mapping[str, str]]
    token_url: ClassVar[str]
    scope: ClassVar[str]

    def consent_url(self, redirect_uri: str, state: str) -> str:
        query = {"client_id": self.credentials.client_id, "redirect_uri": redirect_uri, "state": state}
        query |= {"response_type": "code", "scope": self.scope, **self.consent_options}
        return f"{self.consent_page}?{urlencode(query)}"

    def redeem(self, code: str, redirect_uri: str) -> None:
        self._grant(grant_type="authorization_code", code=code, redirect_uri=redirect_uri)

    def bearer(self) -> dict[str, str]:
        if not self.access_token:
            self._grant(grant_type="refresh_token", refresh_token=self.credentials.token)
        return {"Authorization": f"Bearer {self.access_token}"}

    def _grant(self, **form: str) -> None:
        held = self.credentials
        form |= {"client_id": held.client_id, "client_secret": held.client_secret, "scope": self.scope}
        reply = self.send("POST", self.token_url, data=form)
        grant = parse(reply, _Grant) or _Grant()
        if grant.error == "invalid_grant":
            raise self.ended()
        if grant.error and not reply.is_passing_fault:
            raise self.refusal(grant.error_description or grant.error)
        if not (grant.access_token and (grant.refresh_token or held.token)):
            raise self.unreadable()
        self.access_token = grant.access_token
        self.credentials = replace(held, token=grant.refresh_token or held.token)


def retrying(action: Callable[..., Answer], kind: type[Unavailable]) -> Callable[..., Answer]:
    """With the wait that the platform asks for, or else with exponential backoff."""

    def wait_after(error: BaseException) -> bool | float:
        if not isinstance(error, kind):
            return False
        return True if error.wait is None else error.wait <= LONGEST_WAIT_SECONDS and error.wait

    return stamina.retry(on=wait_after, attempts=ATTEMPTS, timeout=None, wait_initial=1, wait_max=20)(action)


def parse(reply: Reply, shape: Any) -> Any:
    """None unless the body is JSON of that shape. Numbers may come as text, as most platforms send them."""
    try:
        return msgspec.json.decode(reply.body, type=shape, strict=False)
    except _MALFORMED:
        return None


def windows(days: Period, length: int) -> Iterator[Period]:
    for first in range(days.first, days.last + 1, length):
        yield Period(first, min(days.last, first + length - 1))


def batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[at : at + size] for at in range(0, len(ids), size))


def finest(place: Ad) -> tuple[Level, str]:
    """Whether the place is an ad, a group or a platform campaign, and its ID."""
    level = level_of(place)
    its_id = getattr(place, NAMES_AND_IDS[level][1])
    # IDs also come from users' files, and end up in addresses and queries.
    if not (its_id and f"{place.campaign_id}{place.group_id}{its_id}".isdecimal()):
        raise RemoteError(f"The platform’s ID of {place.name} is not known.")
    return level, its_id


def budget_unit(currency: str) -> Decimal:
    """Meta and TikTok count budgets in hundredths of all but a few currencies, whatever ISO 4217 says."""
    return Decimal(1) if currency in WHOLE_BUDGETS else Decimal("0.01")


def whole_campaign(name: str, campaign_id: str) -> Ad:
    return Ad(name, campaign=name, campaign_id=campaign_id)


def summed(rows: Iterable[Row]) -> list[Row]:
    """One row for each ad and day, where two reports each have some of the figures."""
    totals: dict[object, Row] = {}
    for row in rows:
        if earlier := totals.get((row.key, row.day)):
            figures = map(add, earlier.figures, row.figures)
            row = Row._make((earlier.ad, earlier.day, *figures, earlier.lost_share))
        totals[row.key, row.day] = row
    return list(totals.values())
