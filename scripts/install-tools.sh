#!/usr/bin/env bash
# Builds the named development tools, at pinned versions, into .tools/bin.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A modules=(
  [buf]=github.com/bufbuild/buf/cmd/buf@v1.76.0
  [golangci-lint]=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
  [protoc-gen-go]=google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
  [protoc-gen-go-grpc]=google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
)

for tool in "$@"; do
  module=${modules[$tool]}
  installed=$(go version -m ".tools/bin/$tool" 2>/dev/null | awk '$1 == "mod" { print $3 }') || true
  if [[ $installed != "${module##*@}" ]]; then
    echo "Installing $module into .tools/bin"
    GOWORK=off GOBIN="$PWD/.tools/bin" go install "$module"
  fi
done
