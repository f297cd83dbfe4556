.PHONY: demo-dbt test-dbt-faults bench-dbt

# dbt gets an environment of its own, as it would have in your project.
.tools/dbt/bin/dbt: | $(UV)
	$(UV) venv --quiet --no-project --clear --python $(BIN)/python .tools/dbt
	$(UV) pip install --quiet --python .tools/dbt dbt-core==1.11.16 dbt-duckdb==1.12.0

demo-dbt: | $(UV)
	@$(UV) sync --quiet --locked --inexact --no-dev
	@$(MAKE) --silent .tools/dbt/bin/dbt
	@rm -rf demo-dbt && cp -R examples/dbt demo-dbt
	@cd demo-dbt && PATH="$(CURDIR)/$(BIN):$(CURDIR)/.tools/dbt/bin:$$PATH" sh demo.sh

# Every planted fault in two public projects, and 10,000 generated queries, or as many as SEEDS says.
test-dbt-faults: setup
	SEEDS=$(SEEDS) $(BIN)/pytest -q -m long tests/ledger/dbt

bench-dbt: setup .tools/dbt/bin/dbt
	PATH="$(CURDIR)/.tools/dbt/bin:$$PATH" $(BIN)/python -m benchmarks.dbt $(PROJECT)
