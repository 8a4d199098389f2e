"""How a platform is called, and what the connectors to ad platforms and to sales offer."""

import json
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
from app.records.sources import Credentials, LiveBudget, PlatformAccount, Selection, SimulatedDay, Simulation

ATTEMPTS = 4
LONGEST_WAIT_SECONDS = 60  # a longer one is left to `sit_out`
MAX_CALLS = 5_000  # by one connector, so that paging without an end does end
POLL_SECONDS = (0, 1, 2, 4, 10, 10, *[30] * 40)
PRIMARY = "primary"  # the conversions that a search platform's own Conversions column counts
_LONGEST_QUOTE = 300
_MALFORMED = (msgspec.DecodeError, KeyError, UnicodeError, RecursionError)
_PAYS_FOR_OTHERS = "Its shared budget also pays for platform campaigns that this source does not pull."

Answer = TypeVar("Answer")


class AccessEnded(RemoteError):
    """The token has expired or was revoked."""


class Throttled(Unavailable):
    """A rate limit turned the request away. Nothing was done, so even a write can be sent again."""


class Camel(msgspec.Struct, rename="camel"):
    """The base of messages whose keys are in camelCase."""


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
        """The five figures, in the order of `METRICS`."""
        return self[2:7]

    @property
    def key(self) -> tuple[str, str, str]:
        """The IDs of the ad and its parents, since on Google one ad can be in several groups."""
        return self.ad.campaign_id, self.ad.group_id, self.ad.ad_id


class Client(ABC):
    """One user's access to one platform, and to one account there, for the length of a job or request.

    Unless a subclass signs in otherwise, a lasting refresh token buys brief access tokens (RFC 6749).
    """

    name: ClassVar[str]
    restated_days: ClassVar[int]  # how far back the platform may still change its figures
    corrects_at: ClassVar[int | None] = None  # the hour in UTC after which yesterday is worth pulling again
    first_days: ClassVar[int] = 90  # how far back the first pull goes
    unfinished_days: ClassVar[int] = 1  # today's figures are only a part of a day

    how_to_connect: ClassVar[str]  # without the operator's app
    token_name: ClassVar[str] = "Refresh token"
    needs: ClassVar[tuple[str, ...]] = ("token", "client_id", "client_secret")  # of the `Credentials`
    may_need: ClassVar[tuple[str, ...]] = ()
    consent_page: ClassVar[str]
    consent_options: ClassVar[Mapping[str, str]] = {}
    token_url: ClassVar[str]
    scope: ClassVar[str]

    ended_codes: ClassVar[tuple[int, ...]] = (401,)  # the errors that turn down the token
    limit_codes: ClassVar[tuple[int | str, ...]] = (429,)  # and those of rate limits
    blocked_seconds: ClassVar[float | None] = None  # how long a rate limit lasts, unless its error says

    def __init__(self, http: Http, credentials: Credentials) -> None:
        self.http = http
        self.credentials = credentials  # replaced whenever the platform hands out a new token
        self.selection = Selection(PlatformAccount("", "", "", "UTC"), "")  # until an account is chosen
        self.before_call: Callable[[], None] = lambda: None
        self.sit_out: Callable[[Throttled], bool] = lambda _: False  # whether it has waited for its end
        self.only_reads = False
        self.calls = 0
        self.notes: list[str] = []  # what the user should know that it could not read
        self.access_token = ""  # the brief one, on platforms that have one

    @property
    def account(self) -> PlatformAccount:
        return self.selection.account

    def latest(self, days: int) -> Period:
        """Return the period of so many days that ends with the last day that the platform has counted."""
        last = self.account.today().toordinal() - self.unfinished_days
        return Period(last - days + 1, last)

    @abstractmethod
    def accounts(self) -> list[PlatformAccount]: ...

    def find_account(self, account_id: str) -> PlatformAccount:
        if found := next((each for each in self.accounts() if each.id == account_id), None):
            return found
        raise RemoteError("This connection cannot see that account.", "account_id")

    @abstractmethod
    def conversions(self) -> dict[str, str]:
        """Return the names of the conversions that can be counted, by key, the usual one first."""

    @abstractmethod
    def check(self, reply: Reply) -> None:
        """Raise the error that the reply's body holds, whatever its status."""

    def consent_url(self, redirect_uri: str, state: str) -> str:
        """Return the address at which the user gives their permission."""
        query = {"client_id": self.credentials.client_id, "redirect_uri": redirect_uri, "state": state}
        query |= {"response_type": "code", "scope": self.scope, **self.consent_options}
        return f"{self.consent_page}?{urlencode(query)}"

    def redeem(self, code: str, redirect_uri: str) -> None:
        """Exchange the code that the user comes back with for `credentials`."""
        self._grant(grant_type="authorization_code", code=code, redirect_uri=redirect_uri)

    def headers(self) -> dict[str, str]:
        """Return the headers that say who is calling, after getting an access token if one is needed."""
        if not self.access_token:
            self._grant(grant_type="refresh_token", refresh_token=self.credentials.token)
        return {"Authorization": f"Bearer {self.access_token}"}

    @property
    def app(self) -> dict[str, str]:
        return {"client_id": self.credentials.client_id, "client_secret": self.credentials.client_secret}

    def _grant(self, **form: str) -> None:
        reply = self.send("POST", self.token_url, data=form | self.app | {"scope": self.scope})
        error = parse(reply.body, str, "error")
        if error and not reply.is_passing_fault:
            raise self.error(error, parse(reply.body, str, "error_description") or error)
        access_token = parse(reply.body, str, "access_token")
        token = parse(reply.body, str, "refresh_token") or self.credentials.token
        if not (access_token and token):
            raise self.unreadable()
        self.access_token, self.credentials = access_token, replace(self.credentials, token=token)

    def call(
        self, method: str, url: str, answer: type[Answer], at: str = "", writes: bool = False, **content: Any
    ) -> Answer:
        """Return the reply's JSON, or the part of it `at` a path such as "data.list".

        A read is repeated after a passing fault. A write is not, as the budget may change meanwhile.
        """
        extra, is_renewed = content.pop("headers", {}), False

        def once() -> Answer:
            return self.decode(self.send(method, url, self.headers() | extra, **content), answer, at)

        if writes and self.only_reads:
            raise RemoteError("This connection may only read just now.")
        while True:
            try:
                return once() if writes else retrying(once, Unavailable)()
            except Throttled as limit:
                if writes or not self.sit_out(limit):
                    raise
            except AccessEnded:
                if is_renewed or not self.access_token:
                    raise
                self.access_token, is_renewed = "", True

    def send(self, method: str, url: str, headers: Mapping[str, str] | None = None, **content: Any) -> Reply:
        self.calls += 1
        if self.calls > MAX_CALLS:
            raise RemoteError(f"{self.name} sent more pages than we read. Choose fewer campaigns.")
        self.before_call()
        return self.http.send(method, url, headers, **content)

    def decode(self, reply: Reply, answer: type[Answer], at: str = "") -> Answer:
        self.check(reply)
        if reply.status == 429:
            raise self.throttled(reply.retry_after)
        if reply.status != 200:
            kind = Unavailable if reply.is_passing_fault else RemoteError
            raise kind(f"{self.name} answered with an error (HTTP {reply.status}).")
        try:
            return _decoded(reply.body, answer, at)
        except _MALFORMED as error:
            unreadable = self.unreadable()
            unreadable.add_note(f"{at} {error}".strip())  # which names the field, for `check-connection`
        raise unreadable

    def polls(self) -> Iterator[None]:
        """Yield whenever it is time to look at an ordered report again, until patience runs out."""
        for seconds in POLL_SECONDS:
            time.sleep(seconds)
            yield
        raise Unavailable(f"{self.name} did not finish its report.")

    def error(
        self, code: object, message: str = "", is_passing: bool = False, wait: float | None = None
    ) -> RemoteError:
        """Turn a platform's error into ours. Its message is quoted without the secrets that it may repeat."""
        if code in (*self.ended_codes, "invalid_grant"):
            return AccessEnded(
                f"{self.name} does not accept the token: it has expired or been revoked. Connect again."
            )
        if code in self.limit_codes:
            return self.throttled(wait or self.blocked_seconds)
        held = self.credentials
        for secret in filter(None, (held.token, held.client_secret, held.developer_token, self.access_token)):
            message = message.replace(secret, "…")
        quote = " ".join(message.replace("\0", " ").split())[:_LONGEST_QUOTE]
        if is_passing:
            return Unavailable(f"{self.name} has a fault of its own: “{quote}”")
        return RemoteError(f"{self.name} refused: “{quote}”")

    def throttled(self, wait: float | None) -> Throttled:
        how_long = f" for about {round(wait / 60)} minutes" if wait and wait > 2 * 60 else ""
        return Throttled(f"{self.name} is limiting how often we may ask{how_long}.", wait)

    def unreadable(self) -> Unavailable:
        return Unavailable(f"{self.name} sent an answer that is incomplete or cannot be read.")


class Connector(Client):
    """An ad platform's client: it reports results, and sets and pauses budgets."""

    lists_ended: ClassVar[bool] = True  # if not, an ad without a holder has been archived or deleted

    @abstractmethod
    def holders(self, campaign_ids: Sequence[str]) -> Iterable[LiveBudget]:
        """List the budget holders of at least these campaigns, or of all, and all that share a budget."""

    @abstractmethod
    def rows(self, campaign_ids: Sequence[str], days: Period, by_ad: bool) -> Iterable[Row]:
        """List the daily results of at least these platform campaigns, or of all, whole or by ad."""

    @abstractmethod
    def write(self, budget: LiveBudget, amount: Decimal) -> None:
        """Set a daily budget. After `Unavailable`, only reading it back tells whether that happened."""

    @abstractmethod
    def switch(self, place: Ad, on: bool) -> None:
        """Pause or resume an ad, a group or a platform campaign. It fails as `write` does."""

    @abstractmethod
    def is_on(self, place: Ad) -> bool | None:
        """Read a place's own switch, whatever its parents' are. None if it is archived or deleted."""

    def budgets(self, campaign_ids: Sequence[str] = ()) -> dict[str, LiveBudget]:
        """Return the chosen campaigns' budgets by key. With `campaign_ids`, others may be left out."""
        found: list[LiveBudget] = []
        sharing: dict[str, list[LiveBudget]] = defaultdict(list)
        for holder in map(self.unless_over, self.holders(campaign_ids or self.selection.campaign_ids)):
            (sharing[holder.budget_id] if holder.kind is BudgetKind.SHARED else found).append(holder)
        found += map(self._shared, sharing.values())
        return {each.key: each for each in found if any(map(self.selection.includes, each.campaign_ids))}

    def unless_over(self, budget: LiveBudget) -> LiveBudget:
        """Mark a budget as ended once its last day has passed, since a platform may still call it active."""
        is_over = budget.ends_on and budget.ends_on < self.account.today()
        return replace(budget, delivery=Delivery.ENDED) if is_over else budget

    def _shared(self, members: list[LiveBudget]) -> LiveBudget:
        first, is_ours = members[0], all(self.selection.includes(each.id) for each in members)
        return LiveBudget(
            shared_place(first.place, first.budget_id, first.budget_name),
            BudgetKind.SHARED,
            best_delivery(each.delivery for each in members),
            first.amount,
            first.budget_id,
            members=tuple(members),
            by_hand="" if is_ours else _PAYS_FOR_OTHERS,
        )

    def reread(self, budget: LiveBudget) -> LiveBudget | None:
        """Read one budget again. Return None if its holder no longer has one."""
        return self.budgets(budget.campaign_ids).get(budget.key)

    def lowest(self, budget: LiveBudget) -> Decimal:
        """Return the lowest daily budget that can be set just now, as far as the platform says."""
        return budget.minimum or self.account.budget_unit

    def rehearse(self, budget: LiveBudget, amount: Decimal) -> None:
        """Raise what `write` would, as far as that can be known, and change nothing."""
        currency = self.account.currency
        if budget.by_hand:
            raise RemoteError(budget.by_hand)
        if amount < budget.latest and amount < (lowest := self.lowest(budget)):
            raise RemoteError(f"{self.name} accepts no less than {money(lowest, currency)} today.")
        if budget.maximum and amount > max(budget.maximum, budget.latest):
            raise RemoteError(f"Its campaign is capped at {money(budget.maximum, currency)} a day.")

    def simulations(self, campaign_ids: Sequence[str]) -> Iterable[Simulation]:
        """List the platform's own simulations of these campaigns. They count the `PRIMARY` conversions."""
        return ()


class SalesConnector(Client):
    """A client that reports the business's own sales, from all causes."""

    first_days = 730

    @abstractmethod
    def sales(self, days: Period) -> list[Sale]:
        """Return each day's sales in order, without the earliest days if the platform no longer has them."""


def retrying(action: Callable[..., Answer], kind: type[Unavailable]) -> Callable[..., Answer]:
    """Repeat the action with the wait that the platform asks for, or else with exponential backoff."""

    def wait_after(error: BaseException) -> bool | float:
        if not isinstance(error, kind):
            return False
        return True if error.wait is None else error.wait <= LONGEST_WAIT_SECONDS and error.wait

    return stamina.retry(on=wait_after, attempts=ATTEMPTS, timeout=None, wait_initial=1, wait_max=20)(action)


def _decoded(body: Any, shape: Any, at: str) -> Any:
    """Decode the value at a dotted path. Numbers may come as text, as most platforms send them."""
    for name in filter(None, at.split(".")):
        body = msgspec.json.decode(body, type=dict[str, msgspec.Raw])[name]
    return msgspec.json.decode(body, type=shape, strict=False)


def parse(body: bytes | str | msgspec.Raw, shape: Any, at: str = "") -> Any:
    """Return the value of this shape that the JSON has `at` a dotted path, or None if it has none."""
    try:
        return _decoded(body, shape, at)
    except _MALFORMED:
        return None


def as_parameters(values: Mapping[str, Any]) -> dict[str, str]:
    """Encode as JSON each parameter that is not text, as Meta and TikTok want."""
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in values.items()}


def windows(days: Period, length: int) -> Iterator[Period]:
    for first in range(days.first, days.last + 1, length):
        yield Period(first, min(days.last, first + length - 1))


def batches(ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (ids[at : at + size] for at in range(0, len(ids), size))


def place_at(
    campaign_id: str, campaign: str, group_id: str = "", group: str = "", ad_id: str = "", ad: str = ""
) -> Ad:
    """Return the ad with these IDs and names or, without an ad's ID, the group or platform campaign."""
    name = ad if ad_id else group if group_id else campaign
    return Ad(name, "", campaign, group, ad_id, group_id, campaign_id)


def finest(place: Ad) -> tuple[Level, str]:
    """Return whether the place is an ad, a group or a platform campaign, and its ID."""
    level = level_of(place)
    its_id = getattr(place, NAMES_AND_IDS[level][1])
    # IDs also come from users' files, and end up in addresses and queries.
    if not (its_id and f"{place.campaign_id}{place.group_id}{its_id}".isdecimal()):
        raise RemoteError(f"The platform’s ID of {place.name} is not known.")
    return level, its_id


def budget_unit(currency: str) -> Decimal:
    """Return the unit of Meta's and TikTok's budgets, which does not follow ISO 4217."""
    return Decimal(1) if currency in WHOLE_BUDGETS else Decimal("0.01")


def by_the_day(campaign_id: str, varies: str, days: Period, points: Iterable[Iterable[Any]]) -> Simulation:
    """Make a simulation from points that hold the figures of a `SimulatedDay`, summed over `days`."""
    daily = sorted(SimulatedDay(*((total or 0) / days.length for total in point)) for point in points)
    return Simulation(campaign_id, varies, days.end, tuple(daily))


def summed(rows: Iterable[Row]) -> list[Row]:
    """Add up the rows of each ad and day, for when two reports each have some of the figures."""
    totals: dict[object, Row] = {}
    for row in rows:
        if earlier := totals.get((row.key, row.day)):
            figures = map(add, earlier.figures, row.figures)
            row = Row._make((earlier.ad, earlier.day, *figures, earlier.lost_share))
        totals[row.key, row.day] = row
    return list(totals.values())
