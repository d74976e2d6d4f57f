#!/bin/sh
# Writes the .env file beside compose.yaml: new random secrets, and this host's GPU group.
set -eu
file=$(dirname "$0")/.env
if [ -e "$file" ]; then
    echo "$file exists, and the stored data depends on its secrets. Edit it instead." >&2
    exit 1
fi

umask 077
{
    # Hexadecimal, because these go into URLs and JSON as they are.
    for name in ADMIN_PASSWORD API_SECRET_KEY JWT_SECRET POSTGRES_PASSWORD REDIS_PASSWORD \
        STORE_ACCESS_KEY STORE_SECRET_KEY; do
        echo "$name=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')"
    done
    echo "FERNET_KEY=$(head -c 32 /dev/urandom | base64 | tr '+/' '-_')"
    if [ -e /dev/kfd ]; then
        echo "GPU_GROUP=$(stat -c %g /dev/kfd)"
    fi
} >"$file"
echo "Wrote $file. The user admin logs in with its ADMIN_PASSWORD."
