PYTHON ?= python3
BENCHMARK ?= dags/benchmarks/example.yaml
DEVICES ?= cpu
OUT ?= results

BIN := .venv/bin
READY := .venv/.ready

.PHONY: run ui test test-install lint bench docs pins

run: $(READY)
	@echo "Running $(BENCHMARK) with --devices $(DEVICES)"
	@$(BIN)/python -m airflow_rocprof.sandbox run "$(BENCHMARK)" --devices "$(DEVICES)" --results "$(OUT)" \
		$(if $(ARGS),--dag-arguments '$(ARGS)')

ui: $(READY)
	@$(BIN)/python -m airflow_rocprof.sandbox ui --home .airflow --dags dags --results "$(OUT)" $(if $(PORT),--port $(PORT))

# Three workers keep two cores busy, since tests also wait.
test: $(READY)
	$(BIN)/pytest -n 3 --dist loadgroup

test-install: $(READY)
	$(BIN)/pytest tests/install

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/pytest -s --timeout 0 $(or $(ONLY),tests/benchmarks)

docs: $(READY)
	$(BIN)/python -m tests.reference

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
include tests/rocm/rules.mk
include tests/torch/rules.mk
include tests/slurm/rules.mk
