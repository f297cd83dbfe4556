"""Who is asking, and what they have been granted."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

Scope = Literal["emit", "read", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


class Team(NamedTuple):
    """Patterns of the only jobs and datasets that may be changed."""

    jobs: Sequence[str]
    datasets: Sequence[str]


class Grant(NamedTuple):
    scopes: frozenset[str]
    team: Team | None = None
    """None for the whole company."""

    def allows(self, scope: Scope) -> bool:
        return scope in self.scopes or "admin" in self.scopes


class Caller(NamedTuple):
    name: str | None
    """None where no token is needed, and for the commands on the server's own folder."""
    grants: Sequence[Grant]
    """A token has one. A person has one for each of their groups."""
    is_person: bool = False
    """Whether an identity provider has vouched for the name."""

    def __str__(self) -> str:
        return f"{self.name}" if self.is_person else f"token {self.name}"

    def may(self, scope: Scope) -> bool:
        return any(grant.allows(scope) for grant in self.grants)

    def team(self, scope: Scope) -> Team | None:
        """What the scope is bound to. None if it is not bound."""
        teams = [grant.team for grant in self.grants if grant.allows(scope)]
        bound = [team for team in teams if team is not None]
        if len(bound) < len(teams):
            return None
        return Team([job for team in bound for job in team.jobs], [name for team in bound for name in team.datasets])

    def lacks(self, scope: Scope, doing: str = "This") -> str:
        scopes = " and ".join(sorted({scope for grant in self.grants for scope in grant.scopes}))
        advice = "Ask to join a group that has it." if self.is_person else "Use another token."
        return f"{doing} needs the {scope} scope, and {self} has only {scopes}. Nothing was changed. {advice}"


OWNER = Caller(None, [Grant(frozenset({"admin"}))])
NOBODY = Caller(None, [])
