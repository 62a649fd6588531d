#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing. Other systems must bring their own.
set -euo pipefail

if ! command -v apt-get > /dev/null; then
    echo "This needs the equivalents of Debian's packages: $*"
    exit
fi
missing=()
for package; do
    dpkg -s "$package" &> /dev/null || missing+=("$package")
done
if ((${#missing[@]})); then
    ((EUID)) && root=sudo || root=
    $root apt-get update -qq
    $root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
fi
