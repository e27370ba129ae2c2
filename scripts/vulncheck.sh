#!/usr/bin/env bash
# Runs govulncheck on the built programs. Where its database cannot be reached, it reads the same
# reports from the database's Go module, which is as old as the module proxy's copy.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-tools.sh govulncheck
database=https://vuln.go.dev
if ! curl --silent --fail --max-time 10 --output /dev/null "$database/index/db.json"; then
  database=file://$(GOWORK=off go mod download -json golang.org/x/vulndb@latest | sed -n 's/^\s*"Dir": "\(.*\)",$/\1/p')/data/osv
  echo "The database cannot be reached, so this uses $database" >&2
fi
status=0
for program in bin/openshell*; do
  [[ $program != */openshell-vmlinux ]] || continue
  echo "== $program"
  .tools/bin/govulncheck -db "$database" -mode binary "$program" || status=$?
done
exit "$status"
