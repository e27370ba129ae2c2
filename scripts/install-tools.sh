#!/usr/bin/env bash
# Installs the named development tools, at pinned versions, into .tools/bin.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A modules=(
  [golangci-lint]=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
  [govulncheck]=golang.org/x/vuln/cmd/govulncheck@v1.11.0
  [nfpm]=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
  [protoc-gen-go]=google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
  [protoc-gen-go-grpc]=google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
)

buf=1.76.0

mkdir -p .tools/bin
for tool in "$@"; do
  # Its makers' own build saves minutes.
  if [[ $tool == buf ]]; then
    if [[ $(.tools/bin/buf --version 2>/dev/null) != "$buf" ]]; then
      echo "Installing buf $buf into .tools/bin"
      npm install --prefix .tools/buf --no-fund --no-audit "@bufbuild/buf@$buf"
      ln -sf ../buf/node_modules/.bin/buf .tools/bin/buf
    fi
    continue
  fi
  module=${modules[$tool]}
  # So does conda-forge's, where there is one. It does not know its own version.
  if [[ $tool == golangci-lint ]]; then
    version=${module##*@v}
    if compgen -G ".tools/$tool/conda-meta/$tool-$version-*" >/dev/null || scripts/from-conda-forge.sh "$tool=$version"; then
      ln -sf "../$tool/bin/$tool" ".tools/bin/$tool"
      continue
    fi
  fi
  installed=$(go version -m ".tools/bin/$tool" 2>/dev/null | awk '$1 == "mod" { print $3 }') || true
  if [[ $installed != "${module##*@}" ]]; then
    echo "Installing $module into .tools/bin"
    GOWORK=off GOBIN="$PWD/.tools/bin" go install "$module"
  fi
done
