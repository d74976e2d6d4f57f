# The operators and one whole run, on the oldest Airflow and on the newest Python that we support.
OLDEST_AIRFLOW := 3.1.0
# That release leaves fastapi and others unpinned, and does not start with today's.
OLDEST_AIRFLOWS_DAY := 2025-09-30
NEWEST_PYTHON := 3.13
COMPAT_TESTS := tests/operators tests/sensors tests/hooks tests/live/test_operators.py tests/compat/whole_run.py \
	tests/pipeline/test_ab.py tests/pipeline/test_application.py::test_each_command_is_a_task_of_its_own

.PHONY: test-compat pins-compat

test-compat: .venv-oldest-airflow/.ready .venv-newest-python/.ready
	.venv-oldest-airflow/bin/pytest -n 2 --dist loadgroup $(COMPAT_TESTS)
	.venv-newest-python/bin/pytest -n 2 --dist loadgroup $(COMPAT_TESTS)

pins-compat: $(READY)
	echo apache-airflow==$(OLDEST_AIRFLOW) | $(PIN) --exclude-newer $(OLDEST_AIRFLOWS_DAY) \
		--exclude-newer-package filelock=false \
		- pyproject.toml --group test -o tests/compat/oldest-airflow.txt

.venv-oldest-airflow/.ready: $(READY) tests/compat/oldest-airflow.txt
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --compile-bytecode --python $(@D)/bin/python -r tests/compat/oldest-airflow.txt -e .
	touch $@

.venv-newest-python/.ready: $(READY)
	rm -rf $(@D)
	micromamba create -q -y --prefix $(abspath $(@D)) --override-channels -c conda-forge python=$(NEWEST_PYTHON)
	$(BIN)/uv pip install -q --compile-bytecode --python $(@D)/bin/python -c requirements-dev.txt --group test -e .
	touch $@
