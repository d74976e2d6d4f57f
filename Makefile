PYTHON ?= python3
BENCHMARK ?= dags/benchmarks/example.yaml
DEVICES ?= cpu
OUT ?= results

BIN := .venv/bin
READY := .venv/.ready

.PHONY: run ui test lint bench pins

# A CPU's timings jump too much to fail on.
run: $(READY)
	@echo "Running $(BENCHMARK) with --devices $(DEVICES)"
	@$(BIN)/airflow-rocprof run "$(BENCHMARK)" --devices "$(DEVICES)" --out "$(OUT)" \
		$(if $(filter cpu,$(DEVICES)),--on-regression warn)

ui: $(READY)
	@$(BIN)/python -m airflow_rocprof.cli._ui --home .airflow --dags dags --results "$(OUT)" $(if $(PORT),--port $(PORT))

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/pytest -s --timeout 0 $(or $(ONLY),tests/benchmarks)

pins: $(READY)
	$(BIN)/uv pip compile -q --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --group dev -o requirements-dev.txt

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements-dev.txt uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

include tests/fleet/rules.mk
include tests/compat/rules.mk
