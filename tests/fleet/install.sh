#!/bin/sh
# Usage: install.sh PYTHON VENV
# Installs all that the drill needs into VENV: the images' Python packages, and the servers and
# linters in VENV/tools. The servers' versions are those of docker/compose.yaml.
set -eu
python=$1 venv=$2
cd "$(dirname "$0")/../.."

if ! command -v micromamba >/dev/null; then
    echo "The drill takes PostgreSQL, Redis and SeaweedFS from conda-forge. Install micromamba first." >&2
    exit 1
fi

"$python" -m venv --clear "$venv"
"$venv/bin/pip" install --quiet --constraint docker/requirements.txt uv
"$venv/bin/uv" pip install --quiet --python "$venv/bin/python" \
    --requirement docker/requirements.txt --requirement tests/fleet/requirements.txt --editable ".[s3]"

tools=$(realpath "$venv")/tools
micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    postgresql=18.6 redis-server=8.8.0 seaweedfs=4.18 \
    docker-compose=5.5.1 nodejs=22.22 python=3.12 shellcheck=0.11
PATH=$tools/bin:$PATH npm install --silent --global --prefix "$tools" --ignore-scripts \
    --no-audit --no-fund --no-update-notifier dockerfile-utils@0.16.3
