# The drill has an environment of its own: Celery's and Amazon's providers slow every start of Airflow.
FLEET := .venv-fleet
PIN := $(BIN)/uv pip compile -q --no-header --no-annotate --python-version 3.11

.PHONY: test-fleet pins-fleet

test-fleet: $(FLEET)/.ready
	$(FLEET)/bin/pytest --timeout 1200 $(or $(ONLY),tests/fleet)

# The images follow requirements-dev.txt, except that the S3 client needs an older python-dateutil.
pins-fleet: $(READY)
	grep -v '^python-dateutil==' requirements-dev.txt | \
		$(PIN) -c - pyproject.toml --extra s3 docker/requirements.in -o docker/requirements.txt
	grep -v '^python-dateutil==' requirements-dev.txt | \
		$(PIN) -c - -c docker/requirements.txt tests/fleet/requirements.in -o tests/fleet/requirements.txt

$(FLEET)/.ready: pyproject.toml docker/requirements.txt tests/fleet/requirements.txt tests/fleet/install.sh
	tests/fleet/install.sh $(PYTHON) $(FLEET)
	touch $@
