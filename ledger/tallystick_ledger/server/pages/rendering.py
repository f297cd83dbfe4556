"""From a template and its facts to a response."""

import html
import re
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from tallystick_ledger.formatting import RULES, cell, counted, figure, printable, shortened, signed, tone
from tallystick_ledger.queries.standing import WORST_FIRST
from tallystick_ledger.server import paths
from tallystick_ledger.server.access.callers import NOBODY
from tallystick_ledger.server.pages import shell
from tallystick_ledger.server.pages.drawing import chart, flow, labels

# Templates link from the top of the site. Users' text cannot match, as its quotes are escaped.
_OWN_ADDRESS = re.compile(r'\b(?:href|src|action|formaction|data-root)="(?=/)')


@cache
def assets() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir() if file.is_file()}


@cache
def _asset(name: str) -> str:
    """The address changes with the content, so browsers may keep it for ever."""
    return f"/static/{name}?v={sha256(assets()[name]).hexdigest()[:12]}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    for function in (figure, signed, counted, shortened, cell, printable, labels.fitted, labels.wrapped):
        environment.filters[function.__name__] = function
    environment.filters["tone"] = lambda word: word if word in WORST_FIRST else tone(word)
    environment.filters["tone_of_checks"] = flow.tone
    environment.globals.update(asset=_asset, path=paths.path, with_query=paths.with_query, RULES=RULES)
    environment.globals.update(TRUSTS=WORST_FIRST, CHART_HEIGHT=chart.HEIGHT)
    return environment


def compile_all() -> None:
    for name in _templates().list_templates():
        _templates().get_template(name)


def render(request: Request, template: str, status: int = 200, /, **facts: Any) -> HTMLResponse:
    given = dict(request.query_params)
    here = request.scope["raw_path"].decode("ascii", errors="ignore")
    caller = getattr(request.state, "caller", NOBODY)
    policy = request.app.state.policy
    address = policy.link or str(request.base_url).rstrip("/")
    page = _templates().get_template(template)
    text = page.render(
        given=given,
        here=here,
        address=address,
        command_line=partial(shell.command, address),
        has_link=bool(policy.link),
        needs_token=policy.needs_tokens,
        has_sso=policy.sso is not None,
        changed=lambda **changes: paths.with_query(here, **given | {"after": None} | changes),
        caller=caller,
        place=getattr(request.state, "place", 0),
        problem=request.app.state.services.host.problem() if caller.may("read") else None,
        **facts,
    )
    if policy.root:
        text = _OWN_ADDRESS.sub(lambda found: found[0] + html.escape(policy.root), text)
    return HTMLResponse(text.encode(errors="replace"), status)


def wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


def refusal(request: Request, status: int, reason: str) -> HTMLResponse:
    if status != 401:
        return render(request, "error.html", status, status=status, reason=reason)
    query = request.scope["query_string"].decode("ascii", errors="ignore")
    wanted = request.scope["raw_path"].decode("ascii", errors="ignore") + (query and f"?{query}")
    return render(request, "sign_in.html", status, back=wanted if request.method == "GET" else "/", reason=None)
