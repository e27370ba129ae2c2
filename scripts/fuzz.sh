#!/usr/bin/env bash
# Runs each fuzz target whose package or name matches $1 for FUZZTIME, and goes on past a failure.
# Go saves a failing input under the package's testdata/fuzz: commit it with the fix.
set -euo pipefail
cd "$(dirname "$0")/.."

failed=()
ran=0
while IFS=: read -r file target; do
  package=./$(dirname "$file")
  [[ "$package $target" =~ ${1:-.} ]] || continue
  echo "== $package $target"
  ran=$((ran + 1))
  scripts/with-namespaces.sh go test -vet=off -run '^$' -fuzz "^$target\$" -fuzztime "${FUZZTIME:-2m}" "$package" </dev/null | tail -n 20 ||
    failed+=("$package $target")
done < <(git grep -oP '^func \KFuzz\w+' -- '*_test.go')

if ((ran == 0)); then
  echo "No fuzz target matches '${1:-}'." >&2
  exit 1
elif ((${#failed[@]} > 0)); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
