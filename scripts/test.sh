#!/usr/bin/env bash
# Runs every test with the race detector, but for those of test-engines.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

# Property tests are seeded so that a failure repeats. Set another seed to explore.
export RAPID_SEED=${RAPID_SEED:-1}
export PATH=$PATH:$PWD/.tools/vault/bin
# `make lint` does the vetting.
go_test=(scripts/with-namespaces.sh go test -race -vet=off -count=1 -timeout 20m)
engines='TestDrivers|TestPlatform|TestSDKs'

# tests_in prints a pattern for the tests in those files of e2e.
tests_in() (
  cd e2e
  sed -n 's/^func \(Test\w*\)(.*/^\1$/p' "${@/%/_test.go}" | paste -sd '|'
)

whole_system() {
  local outsiders=("OPENSHELL_TEST_AGENTS=$PWD/.tools/agents" "OPENSHELL_TEST_COLLECTOR=$PWD/.tools/bin/collector")
  if ((EUID != 0)); then
    env "${outsiders[@]}" "${go_test[@]}" -skip "$engines" ./e2e
    return
  fi
  # Root takes those of the gates, keys and reviews, which are the same for every user, and an ordinary user the rest. Some are for both.
  local same both
  same=$(tests_in advisor audit completion credstore cut_short greedy http limits outerproxy policy profiles protocols proverpool providers refresh review soak templates workspaces)
  both=$(tests_in exec fence files lifecycle network run services)
  "${go_test[@]}" -run "$same|$both" ./e2e || return
  echo "The whole-system tests of an ordinary user:"
  env "${outsiders[@]}" OPENSHELL_TESTNET_UID=65534 "${go_test[@]}" -skip "$engines|$same" ./e2e
}

# The whole-system tests run one at a time and often wait, so the rest run beside them. Both need what this compiles.
go build -race ./...
mapfile -t rest < <(go list ./... ./proto/... ./sdk/go/... ./internal/client/... | grep -Ev '/e2e$|/testbed$|/compose$|/e2e/(vm|kubernetes)')
# These follow the whole-system tests instead, so that both lanes end at about the same time.
later='/openshell/(sandbox|supervisor)(/|$)'
mapfile -t beside < <(printf '%s\n' "${rest[@]}" | grep -Ev "$later")
mapfile -t after < <(printf '%s\n' "${rest[@]}" | grep -E "$later")
"${go_test[@]}" -p 1 "${beside[@]}" &
status=0
whole_system || status=$?
"${go_test[@]}" -p 1 "${after[@]}" || status=$?
wait $! || status=$?
exit "$status"
