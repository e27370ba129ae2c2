# `make build` needs only Go. The other targets install what they need and say so first.
TOOLS := $(CURDIR)/.tools/bin
PACKAGES := ./... ./proto/... ./sdk/go/...
# Property tests are seeded so that a failure repeats. Override it to explore.
RAPID_SEED ?= 1
export RAPID_SEED

.PHONY: build test demo bench lint generate clean

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/...

generate:
	scripts/install-tools.sh buf protoc-gen-go protoc-gen-go-grpc
	cd proto && PATH="$(TOOLS):$$PATH" buf generate

clean:
	rm -rf bin .tools
