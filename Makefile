# `make build` needs only Go. The other targets install what they need, and say so.
TOOLS := $(CURDIR)/.tools/bin
SRT := @anthropic-ai/sandbox-runtime@0.0.83

PREFIX ?= /usr/local

.PHONY: install uninstall dist test-packages test-sdks bench-copy build demo test-tools test test-engines test-fresh-debian soak fuzz vulncheck vm-kernel bench bench-program bench-drivers bench-fleet bench-prover lint generate generate-go clean

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

# Under sudo, which seldom has Go on its PATH, it installs what `make build` made.
install: $(if $(and $(SUDO_USER),$(wildcard bin/openshell)),,build)
	@scripts/install.sh bin "$(DESTDIR)$(PREFIX)"
	@echo "Installed in $(DESTDIR)$(PREFIX)/bin. Run \`openshell doctor\`, and after an upgrade \`openshell gateway stop\`."

uninstall:
	@scripts/install.sh --remove "$(DESTDIR)$(PREFIX)"

dist: build
	@scripts/dist.sh $(PARTS)

test-packages: build
	@scripts/install-packages.sh demo
	@scripts/dist.sh "linux/$$(go env GOARCH)"
	@scripts/test-packages.sh

demo: build
	@scripts/install-packages.sh demo
	CGO_ENABLED=0 go build -o .tools/bin/ ./e2e/demo
	@scripts/with-namespaces.sh "$(TOOLS)/demo" "$(CURDIR)/bin"

test-tools:
	@scripts/install-packages.sh test
	@scripts/install-vault.sh
	@scripts/install-agents.sh
	@scripts/python-sdk.sh install

test: build test-tools
	cd e2e/collector && GOWORK=off CGO_ENABLED=0 go build -o "$(TOOLS)/collector" .
	scripts/test.sh

test-sdks: build test-tools
	scripts/python-sdk.sh test
	scripts/typescript-sdk.sh test
	scripts/test-sdks.sh

test-engines:
	@scripts/install-packages.sh test
	@scripts/test-engines.sh "$(ENGINE)"

test-fresh-debian:
	@scripts/test-fresh-debian.sh $(TARGETS)

fuzz: test-tools
	@scripts/fuzz.sh "$(ONLY)"

vulncheck: build
	@scripts/vulncheck.sh

soak: build test-tools
	OPENSHELL_TEST_SOAK=$(or $(LENGTH),10m) scripts/with-namespaces.sh go test -vet=off -count=1 -timeout 0 -v -run '^TestSoak$$' ./e2e

vm-kernel:
	@scripts/build-vm-kernel.sh
	install -D -m 644 .tools/vm/openshell-vmlinux bin/openshell-vmlinux

bench: bench-program
	@scripts/install-packages.sh bench
	test -x .tools/srt/node_modules/.bin/srt || npm install --prefix .tools/srt --no-fund --no-audit $(SRT)
	@$(if $(PARTS)$(OPENSHELL_BENCH_QUICK),,OPENSHELL_BENCH_CHART="$(CURDIR)/docs/performance.svg") \
		scripts/with-namespaces.sh "$(TOOLS)/bench" "$(CURDIR)/bin" "$(CURDIR)/.tools/srt/node_modules/.bin/srt" $(PARTS)
	@$(if $(PARTS),,$(MAKE) --no-print-directory bench-prover bench-copy bench-drivers bench-fleet)

bench-program: build
	CGO_ENABLED=0 go build -o .tools/bin/ ./e2e/bench

bench-copy: bench-program
	@scripts/with-namespaces.sh "$(TOOLS)/bench" copy "$(CURDIR)/bin"

bench-drivers: bench-program
	@scripts/install-engines.sh docker
	@scripts/as-root.sh OPENSHELL_TEST_ENGINES="$(CURDIR)/.tools/engines" "$(TOOLS)/bench" drivers "$(CURDIR)/bin"

bench-fleet: bench-program
	@scripts/install-packages.sh bench-fleet
	@scripts/with-namespaces.sh "$(TOOLS)/bench" fleet "$(CURDIR)/bin"

bench-prover: bench-program
	@scripts/install-packages.sh bench-prover
	@"$(TOOLS)/bench" prover "$(CURDIR)/bin"

lint:
	@scripts/install-packages.sh lint
	@scripts/install-tools.sh buf golangci-lint
	CGO_ENABLED=0 "$(TOOLS)/golangci-lint" run ./... ./proto/... ./sdk/go/... ./internal/client/...
	CGO_ENABLED=0 go run ./internal/platformcheck
	cd proto && "$(TOOLS)/buf" lint && "$(TOOLS)/buf" breaking --against released.binpb && "$(TOOLS)/buf" format --diff --exit-code
	shellcheck .ci/run scripts/*.sh deploy/packages/*.sh cli/internal/agents/launchers/*.sh e2e/streams/testdata/*.sh
	scripts/python-sdk.sh lint
	scripts/typescript-sdk.sh lint

generate: generate-go
	scripts/python-sdk.sh generate
	scripts/typescript-sdk.sh generate
	CGO_ENABLED=0 go test -vet=off ./cli -run TestTheReferenceIsCurrent -update

generate-go:
	@scripts/install-packages.sh lint
	@scripts/install-tools.sh buf protoc-gen-go protoc-gen-go-grpc
	cd proto && PATH="$(TOOLS):$$PATH" buf generate

clean:
	rm -rf bin dist .tools sdk/typescript/node_modules sdk/typescript/dist sdk/typescript/build
