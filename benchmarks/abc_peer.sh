#!/usr/bin/env bash
# Runs ABC's pdr and bmc3 in parallel on an AIGER file. Prints the first verdict. Usage: abc_peer.sh ABC FILE
read -r _ _ _ latches _ _ _ constraints _ < <(head -n 1 "$2")
script="read $2"
# By default ABC resets uninitialised latches to 0 and ignores constraints.
if head -n "$((latches + 1))" "$2" | tail -n +2 | grep -aqE ' [0-9]*([2-9]|[0-9][01])$'; then
    script+="; logic; undc; strash; zero"
fi
((${constraints:-0})) && script+="; fold"
exec 3< <(for engine in pdr bmc3; do "$1" -s -c "$script; $engine; print_status" & done)
while read -r line <&3; do
    case $line in
    "Status = 1"*) echo pass && break ;;
    "Status = 0"*) echo fail && break ;;
    esac
done
trap '' TERM
kill 0
