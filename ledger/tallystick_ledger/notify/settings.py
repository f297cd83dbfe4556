"""The operator's settings: the only source of destinations."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from tallystick_ledger.notify.outbox import http
from tallystick_ledger.notify.receivers import webhook
from tallystick_ledger.queries.lookup import Row
from tallystick_ledger.settings import FromEnvironment, Names, Seconds, Strict
from tallystick_ledger.settings.values import problem_at, suggest
from tallystick_schemas.entries import AlertRule
from tallystick_schemas.patterns import matches

_RULES: list[str] = list(get_args(AlertRule))


def _checked_secret(secret: str) -> str:
    webhook.keys_of(secret)
    return secret


def _checked_apprise(url: str) -> str:
    from tallystick_ledger.notify.receivers import chat

    chat.service(url)
    return url


Url = Annotated[FromEnvironment, AfterValidator(http.checked_url)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[FromEnvironment, Field(pattern=r"^[ -~]*$")]


class Receiver(Strict):
    webhook: Url | None = None
    alertmanager: Url | None = None
    apprise: Annotated[FromEnvironment, AfterValidator(_checked_apprise)] | None = None
    secret: Annotated[FromEnvironment, AfterValidator(_checked_secret)] | None = None
    headers: dict[HeaderName, HeaderValue] = Field({})
    seals: Names = Field([])
    """Patterns of the jobs whose every seal it gets."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(address is not None for address in (self.webhook, self.alertmanager, self.apprise)) != 1:
            raise ValueError("give exactly one of webhook, alertmanager and apprise")
        for key in ("secret", "seals"):
            if getattr(self, key) and not self.webhook:
                raise problem_at((key,), "only a webhook takes this")
        if self.headers and self.apprise:
            raise problem_at(("headers",), "only a webhook or an Alertmanager takes this")
        return self

    @property
    def address(self) -> str:
        return self.webhook or self.alertmanager or self.apprise or ""


class Route(Strict):
    to: Names
    owner: Names | None = None
    job: Names | None = None
    dataset: Names | None = None
    rule: Names | None = None
    goes_on: bool = Field(False, alias="continue")

    @model_validator(mode="after")
    def _names_real_rules(self) -> Self:
        for index, pattern in enumerate(self.rule or ()):
            if not matches([pattern], *_RULES):
                raise problem_at(("rule", index), f"no rule is named {pattern!r}. {suggest(pattern, _RULES)}")
        return self

    def takes(self, alert: Row) -> bool:
        return (
            matches(self.owner, alert["owner"], alert["dataset_owner"])
            and matches(self.job, alert["job"])
            and matches(self.dataset, alert["dataset"])
            and matches(self.rule, alert["rule"])
        )


class Timing(Strict):
    wait: Seconds = 5
    longest_wait: Seconds = 60
    interval: Seconds = 300


class Settings(Strict):
    version: Annotated[int, Field(ge=1)] = 1
    link: Url | None = None
    receivers: dict[str, Receiver] = Field(min_length=1)
    routes: list[Route] | None = None
    group_by: list[Literal["owner", "job", "dataset", "partition", "rule"]] = Field(["job"])
    timing: Timing = Timing()

    @model_validator(mode="after")
    def _reaches_its_receivers(self) -> Self:
        if self.version > 1:
            raise problem_at(("version",), "this release reads version 1. Upgrade Tallystick")
        for index, route in enumerate(self.routes or ()):
            for name in set(route.to) - self.receivers.keys():
                reason = f"no receiver is named {name!r}. {suggest(name, list(self.receivers))}"
                raise problem_at(("routes", index, "to"), reason)
        return self

    def receivers_of(self, alert: Row) -> list[str] | None:
        """None if no route takes the alert, which is likelier a mistake than a route to nobody is."""
        if self.routes is None:
            return [name for name, receiver in self.receivers.items() if not receiver.seals]
        found: list[str] | None = None
        for route in self.routes:
            if route.takes(alert):
                found = [*(found or ()), *route.to]
                if not route.goes_on:
                    break
        return None if found is None else list(dict.fromkeys(found))
