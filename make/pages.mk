.PHONY: ci-pages bench-pages screenshot

# The linter and type check of the pages' scripts and styles. The Chromium tests are among the integration tests.
ci-pages:
	cd tests/ledger/server/pages/linting && npm ci --no-audit --no-fund && npm run lint

bench-pages: setup
	$(BIN)/python -m benchmarks.pages

screenshot: setup
	$(BIN)/python -m tests.ledger.server.pages.screenshot docs/images/run.png
