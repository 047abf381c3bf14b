#!/usr/bin/env bash
# Averages trajectories on all cores until a target error is reached, and compares the population with the
# master equation's. Needs fanfold, trajectory and master_equation on PATH. Arguments go to `fanfold map`.
set -euo pipefail
export LC_ALL=C

interval=0.5
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT

map=(fanfold map --count 100000 --fold mean --until-stderr 0.003 --seed 1 "$@")
task=(trajectory --interval "$interval" --seed '{seed}')
echo "\$ ${map[*]} ${task[*]}"
"${map[@]}" -o "$results/mean.csv" -o "$results/run.json" "${task[@]}" >/dev/null

done=$(sed -n 's/^ *"done": *\([0-9]*\).*/\1/p' "$results/run.json")
printf '\nPopulation of the excited state, from %d trajectories. An error bar is 3 standard errors.\n\n' "$done"

master_equation --interval "$interval" | paste -d ' ' "$results/mean.csv" - | awk -F '[, ]' -v interval="$interval" '
  NR == 1 { print "time   trajectories       master equation   difference / standard error"; next }
  {
    mean = $1; error = $2; exact = $7
    deviation = (mean - exact) / error
    if (deviation < -3 || deviation > 3) ++misses
    printf "%4.1f   %.4f +- %.4f   %.4f            %+.1f\n", (NR - 1) * interval, mean, 3 * error, exact, deviation
  }
  END {
    if (misses) { print "\nThe master equation lies outside " misses " of the error bars."; exit 1 }
    print "\nThe master equation lies within every error bar."
  }'
