#!/usr/bin/env bash
# Installs the committed tree into a fresh environment, and runs each kind of job outside the checkout.
# Usage: tests/installs.sh PYTHON wheel|git
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
"$1" -m venv venv
source=git+file://$root
if [[ $2 == wheel ]]; then
    venv/bin/pip wheel -q --no-deps "$source"
    source=file://$(ls "$folder"/*.whl)
fi
venv/bin/pip install -q "$source"
cp -r "$root/examples/." .
printf 'a 1 0\ne 2 0\n1 2 0\n-1 -2 0\n' >true.qdimacs

expect() {
    local code=0
    venv/bin/portfolio "${@:2}" --timeout 300 >/dev/null || code=$?
    [[ $code == "$1" ]] || { echo "portfolio ${*:2} exited with $code" >&2; exit 1; }
}

expect 10 solve random.cnf
expect 20 solve car.cnf --certify
expect 10 solve true.qdimacs
expect 10 solve random.cnf --engines neural-phases
expect 0 count hardware/bus.v
expect 0 sample hardware/bus.v -n 10
expect 0 check hardware/counter.v
expect 0 check sby/counter.sby
expect 0 equiv hardware/arith.v hardware/arith.v --top add_ripple,add_ks
expect 0 explain car.cnf
expect 0 backdoor car.cnf
expect 0 analyze random.cnf --effort 0.2 --html page.html
expect 0 run suite.yaml
venv/bin/python -c "from portfolio.client import Client; assert not Client().engines()[0]['broken']"
echo "$("$1" -V), from $2: every job ran"
