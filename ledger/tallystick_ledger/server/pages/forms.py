"""Reading a form, and going back afterwards."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.responses import RedirectResponse

from tallystick_ledger.server.bodies import body_of
from tallystick_schemas.limits import MIB

# To a browser, //host and /\host are other sites.
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


async def _form(request: Request) -> dict[str, str]:
    async with body_of(request, MIB) as body:
        return dict(parse_qsl(body.decode(errors="replace")))


Form = Annotated[dict[str, str], Depends(_form)]


def go_back(form: dict[str, str]) -> RedirectResponse:
    back = form.get("back", "/")
    return RedirectResponse(back if _OWN_PAGE.fullmatch(back) else "/", 303)
