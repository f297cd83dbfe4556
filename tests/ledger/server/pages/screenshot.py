"""Takes the README's picture again: `make screenshot`."""

import sys
import tempfile
from pathlib import Path

from tests.ledger.server.pages.chromium import chromium
from tests.support.served import serving
from tests.support.shop import month

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch, "ledger")) as server, chromium() as browser:
        server.send(month())
        ((run,),) = server.sql("select run from runs where verdict = 'unbalanced'")
        page = browser.new_page(viewport={"width": 1200, "height": 840})
        page.goto(f"{server.url}/runs/{run}")
        page.screenshot(path=sys.argv[1])
