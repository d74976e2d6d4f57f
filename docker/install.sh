#!/bin/sh
# Usage: install.sh PYTHON VENV
# Installs Airflow and this provider, at the pinned versions, into a new virtual environment.
set -eu
python=$1 venv=$2
project=$(dirname "$0")/..
pins=$project/docker/requirements.txt

"$python" -m venv "$venv"
"$venv/bin/pip" install --quiet --constraint "$pins" uv
"$venv/bin/uv" pip install --quiet --python "$venv/bin/python" \
    --requirement "$pins" --build-constraint "$pins" "${project}[s3]"
