# Needs Go, Node.js 20 or later, a C compiler for the race detector, and micromamba or Python 3.11 or later.
# The rest is installed on first use. `make help` lists the targets.

GOLANGCI_VERSION := 2.12.2
GOLANGCI_PREFIX  := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI         := $(GOLANGCI_PREFIX)/bin/golangci-lint
GRPCURL          := .tools/grpcurl/bin/grpcurl
PYTHON_PREFIX    := $(CURDIR)/.tools/python
PYTHON_TOOLS     := $(PYTHON_PREFIX)/installed
PYTHON_CLIENTS   := .tools/clients/installed
# The linter's cache names files by path, so one that another checkout has filled gives false findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
NODE_EXAMPLES    := examples/node/node_modules/.package-lock.json
SUPPORT_DESK     := examples/support-desk/node_modules/.package-lock.json
NODE_TOOLS       := node_modules/.package-lock.json
PROTO_IMPORTS    := third_party/proto/buf/validate/validate.proto

# The packages of every module in go.work.
PACKAGES = $(shell go list -m -f '{{.Dir}}/...')
# The JavaScript engine and the compiler are others' code, which the race detector would slow many times over. Add no
# package that uses sync.Map: the linker may take its copy for all, and the detector then reports races that are none.
UNWATCHED := modernc.org github.com/evanw/esbuild
# The checks all build with these flags, so that each package is compiled once between them.
CHECKS := test check lint lint-proto lint-js lint-python lint-go test-go test-e2e
$(CHECKS): export GOFLAGS = -race -ldflags=-w -gcflags=all=-dwarf=false \
	$(UNWATCHED:%='-gcflags=%/...=-dwarf=false -race=false')
$(CHECKS): export GORACE = atexit_sleep_ms=0
$(CHECKS): BIN = bin/race
BIN = bin

.NOTPARALLEL:
.PHONY: $(CHECKS) help bench build test-release fuzz release examples generate format cluster services browser clean

build: ## Build bin/itx
	GOWORK=off go build -o $(BIN)/itx ./cmd/itx

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

check: lint test-go ## Run the linters and the package tests

test: check test-e2e ## Run all that CI runs

# lint-go runs go vet's checks, so the tests do not run them again.
test-go: services ## Test the packages, with the race detector
	go test -vet=off -timeout 30m $(filter-out %/e2e/...,$(PACKAGES))

test-e2e: services browser examples $(PYTHON_CLIENTS) $(NODE_TOOLS) e2e/console/$(NODE_TOOLS) e2e/tools/$(NODE_TOOLS) e2e/packages/$(NODE_TOOLS) bench/peers/$(NODE_TOOLS) ## Test the binary, with the race detector; ITX_TEST_FULL=1 runs every scenario on a cluster too
	ITX_TEST_BINARY=$(CURDIR)/$(BIN)/itx go test -vet=off -count=1 -timeout 90m ./e2e $(ARGS)

fuzz: ## Fuzz each parser for FUZZTIME, or those whose package or name matches FUZZ
	tools/fuzz.sh $(or $(FUZZTIME),20s) '$(FUZZ)' $(ARGS)

release: ## Write archives and their checksums to dist/, for TARGETS such as linux/arm64
	VERSION='$(VERSION)' tools/release.sh dist $(TARGETS)

test-release: ## Test `go install` and the archives of TARGETS, outside the checkout
	ITX_TEST_TARGETS='$(TARGETS)' go test -count=1 -timeout 60m -tags release -v ./e2e/release

lint: lint-proto lint-js lint-python lint-go ## Run every static check

lint-go: $(GOLANGCI)
	GOWORK=off go list -deps -test ./... >/dev/null
	$(GOLANGCI) run $(PACKAGES)

lint-proto: $(NODE_TOOLS) $(PROTO_IMPORTS)
	npx buf format --diff --exit-code proto
	npx buf lint proto
	tools/check-generated.sh

lint-js: examples $(NODE_TOOLS)
	npx biome ci --error-on-warnings --colors=off
	for config in $$(git ls-files '*tsconfig.json'); do npx tsc --noEmit --project $$config || exit; done

lint-python: examples $(PYTHON_CLIENTS) $(NODE_TOOLS) $(PROTO_IMPORTS)
	PATH="$(PYTHON_PREFIX)/bin:$$PATH" sdk/python/check.sh $(CURDIR)/.tools/clients/bin/python
	cd examples/python && export PATH="$(PYTHON_PREFIX)/bin:$$PATH" && ruff format --diff && ruff check && mypy

examples: build $(GRPCURL) $(PYTHON_TOOLS) $(NODE_EXAMPLES) $(SUPPORT_DESK) ## Install what the examples need, and generate their stubs
	PATH="$(CURDIR)/$(BIN):$(PYTHON_PREFIX)/bin:$$PATH" examples/python/generate.sh
	PATH="$(CURDIR)/$(BIN):$$PATH" npm run --silent --prefix examples/node generate >/dev/null

generate: $(NODE_TOOLS) $(PROTO_IMPORTS) $(PYTHON_TOOLS) ## Write gen/ and the Python SDK's stubs from proto/
	$(PYTHON_PREFIX)/bin/python sdk/python/generate.py sdk/python/src/itx
	npx buf format --write proto
	npx buf generate

format: $(NODE_TOOLS) $(GOLANGCI) ## Format Go, JavaScript and TypeScript
	$(GOLANGCI) fmt
	npx biome check --write

cluster: services ## Run two replicas of each service on loopback, on throwaway PostgreSQL and Redis
	go build -o bin/cluster ./e2e/cmd/cluster
	bin/cluster $(ARGS)

bench/peers/restate/$(NODE_TOOLS): bench/peers/restate/package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts --prefix bench/peers/restate

bench: services $(NODE_TOOLS) bench/peers/$(NODE_TOOLS) bench/peers/restate/$(NODE_TOOLS) ## Measure itx beside its peers
	go run ./bench $(ARGS)

.PHONY: eval
eval: ## Give an agent tasks, with the model in ITX_AI_* or ARGS="-- --ai-model …"
	go run ./bench/eval $(ARGS)

e2e/tools/$(NODE_TOOLS): e2e/tools/package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts --prefix e2e/tools

e2e/packages/$(NODE_TOOLS): e2e/packages/package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts --prefix e2e/packages

bench/peers/$(NODE_TOOLS): bench/peers/package-lock.json
	npm ci --no-audit --no-fund --prefix bench/peers

e2e/console/$(NODE_TOOLS): e2e/console/package-lock.json
	npm ci --no-audit --no-fund --prefix e2e/console

services:
	tools/install-services.sh

browser:
	tools/install-browser.sh

clean: ## Remove what was built and installed here
	rm -rf bin dist .tools third_party node_modules examples/*/node_modules e2e/console/node_modules

$(NODE_TOOLS): package-lock.json
	npm ci --no-audit --no-fund

$(PROTO_IMPORTS): tools/proto-imports.sh
	tools/proto-imports.sh

$(GOLANGCI):
	tools/install-go-tool.sh github.com/golangci/golangci-lint/v2/cmd/golangci-lint $(GOLANGCI_VERSION) $(GOLANGCI_PREFIX)

$(GRPCURL):
	tools/install-go-tool.sh github.com/fullstorydev/grpcurl/cmd/grpcurl 1.9.3 $(CURDIR)/.tools/grpcurl

$(PYTHON_TOOLS): examples/python/requirements.txt examples/python/requirements-dev.txt
	tools/install-python.sh $(PYTHON_PREFIX) $^
	touch $@

$(PYTHON_CLIENTS): e2e/tools/requirements.txt | $(PYTHON_TOOLS)
	$(PYTHON_PREFIX)/bin/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(NODE_EXAMPLES): examples/node/package-lock.json
	npm ci --no-audit --no-fund --prefix examples/node

# It has a copy of the SDK.
$(SUPPORT_DESK): examples/support-desk/package-lock.json $(wildcard sdk/typescript/*.d.ts sdk/typescript/src/*)
	npm ci --no-audit --no-fund --ignore-scripts --prefix examples/support-desk
