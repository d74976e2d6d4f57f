#!/bin/sh
# Usage: install-rocprof-compute.sh PYTHON VENV ROCM LAUNCHER
# rocprof-compute insists on its own versions of Python packages, so it gets an environment apart
# from Airflow's, and a launcher that uses it.
set -eu
python=$1 venv=$2 rocm=$3 launcher=$4

"$python" -m venv "$venv"
# Its requirements admit pandas 3, with which it does not work.
echo "pandas==2.2.3" >"$venv/constraints.txt"
"$venv/bin/pip" install --quiet --constraint "$venv/constraints.txt" \
    --requirement "$rocm/libexec/rocprofiler-compute/requirements.txt"

cat >"$launcher" <<END
#!/bin/sh
exec "$venv/bin/python" "$rocm/bin/rocprof-compute" "\$@"
END
chmod 755 "$launcher"
