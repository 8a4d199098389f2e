"""What every platform's connector offers, and how it makes a call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
import stamina

from app.connectors.http import Http, RemoteError, Reply, Unavailable
from app.records.ads import Ad
from app.records.sources import Credentials, LiveBudget, PlatformAccount, Selection

ATTEMPTS = 4
LONGEST_WAIT_SECONDS = 60  # a longer one is left to `sit_out`
MAX_CALLS = 5_000  # by one connector, so that paging without an end does end
_LONGEST_QUOTE = 300
_WHOLE_CURRENCIES = {"CLP", "COP", "CRC", "HUF", "IDR", "ISK", "JPY", "KRW", "PYG", "TWD", "VND"}

Answer = TypeVar("Answer")


class AccessEnded(RemoteError):
    """The token has expired or was revoked. Only connecting again helps."""


class TokenExpired(AccessEnded):
    """The short-lived access token was turned down. The refresh token may give another."""


class Throttled(Unavailable):
    """Turned away by a rate limit. Nothing was done, so even a write can be sent again."""


class Row(NamedTuple):
    """One ad on one day, with its figures in the order of `METRICS`."""

    ad: Ad
    day: date
    impressions: float = 0
    clicks: float = 0
    conversions: float = 0
    spend: float = 0
    revenue: float = 0
    lost_share: float | None = None  # only in a row for a whole platform campaign


class Connector(ABC):
    """One user's access to one platform, for the length of one job or request."""

    name: ClassVar[str]
    channel: ClassVar[str]  # as the reader names it, so that pulled and imported ads are the same ads
    restated_days: ClassVar[int]  # how far back the platform may still change its figures
    token_name: ClassVar[str] = "Access token"
    needs: ClassVar[tuple[str, ...]] = ("client_id", "client_secret")  # beside a pasted token

    def __init__(
        self, http: Http, credentials: Credentials, before_call: Callable[[], None] = lambda: None
    ) -> None:
        self.http = http
        self.credentials = credentials  # replaced whenever the platform hands out a new token
        self.before_call = before_call
        self.sit_out: Callable[[Throttled], bool] = lambda _: False  # whether it has waited for its end
        self.calls = 0
        self.access_token = ""  # the short-lived one, on platforms that have one

    @abstractmethod
    def consent_url(self, redirect_uri: str, state: str) -> str:
        """Where the user goes to give their permission."""

    @abstractmethod
    def redeem(self, code: str, redirect_uri: str) -> None:
        """Exchange the code that the user comes back with for `credentials`."""

    @abstractmethod
    def accounts(self) -> list[PlatformAccount]: ...

    @abstractmethod
    def conversions(self, account: PlatformAccount) -> dict[str, str]:
        """The names of what can be counted, by key. The first is the usual choice."""

    @abstractmethod
    def budgets(self, account: PlatformAccount, campaign_ids: Sequence[str] = ()) -> list[LiveBudget]:
        """The budget holders of at least these platform campaigns, or of all."""

    @abstractmethod
    def rows(self, selection: Selection, first: date, last: date) -> Iterable[Row]:
        """The results of at least the chosen platform campaigns. It raises rather than leave any out."""

    @abstractmethod
    def write(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:
        """Set a daily budget. After `Unavailable`, only reading it back tells whether that happened."""

    def rehearse(self, account: PlatformAccount, budget: LiveBudget, amount: Decimal) -> None:  # noqa: B027
        """Raise what `write` would, and change nothing. Not every platform can."""

    def reread(self, account: PlatformAccount, budget: LiveBudget) -> LiveBudget | None:
        """None if it no longer holds a budget."""
        found = self.budgets(account, [budget.place.campaign_id])
        return next((each for each in found if each.key == budget.key), None)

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
        if (decoded := parse(reply, answer)) is None:
            raise self.unreadable()
        return decoded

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


class _Grant(msgspec.Struct):
    access_token: str = ""
    refresh_token: str = ""
    error: str = ""
    error_description: str = ""


class RefreshingConnector(Connector):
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
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def windows(first: date, last: date, days: int) -> Iterator[tuple[date, date]]:
    for offset in range(0, (last - first).days + 1, days):
        yield first + timedelta(offset), min(last, first + timedelta(offset + days - 1))


def budget_unit(currency: str) -> Decimal:
    """Meta and TikTok count budgets in hundredths of all but a few currencies, whatever ISO 4217 says."""
    return Decimal(1) if currency in _WHOLE_CURRENCIES else Decimal("0.01")


def whole_campaign(name: str, campaign_id: str) -> Ad:
    return Ad(name, campaign=name, campaign_id=campaign_id)


def ads_or_campaigns(ad_rows: Iterable[Row], campaign_rows: Iterable[Row]) -> Iterator[Row]:
    """Results by ad where there are any. Performance Max reports none, so it stands as one ad.

    Of the other campaigns' own rows only the lost share is kept. Rows for the same day are added up.
    """
    by_ad = _summed(ad_rows)
    yield from by_ad
    with_ads = {row.ad.campaign_id for row in by_ad}
    for row in _summed(campaign_rows):
        yield Row(row.ad, row.day, lost_share=row.lost_share) if row.ad.campaign_id in with_ads else row


def _summed(rows: Iterable[Row]) -> list[Row]:
    totals: dict[tuple[object, ...], Row] = {}
    for row in rows:
        key = (row.ad.campaign_id, row.ad.group_id, row.ad.ad_id, row.day)
        if earlier := totals.get(key):
            figures = (one + other for one, other in zip(earlier[2:7], row[2:7], strict=True))
            row = Row._make((earlier.ad, earlier.day, *figures, earlier.lost_share))
        totals[key] = row
    return list(totals.values())
