# Every target builds with the same flags: each variant would be another cold build.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath

VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo v0.1.0-dev)
PROGRAMS := ./cmd/...
PREFIX ?= /usr/local
IMAGE ?= localhost/headroom:$(VERSION)
ARCH ?= $(shell go env GOARCH)
IMAGE_ARCHIVE := dist/headroom-image.tar
IMAGE_OUTPUT ?= $(if $(PUSH),-push,-archive '$(CURDIR)/$(IMAGE_ARCHIVE)')
UPGRADE_FROM ?= 996398c
FAULTS ?= 500
SEED ?= 1
NODES ?= 5000
PROVIDER ?= aws
CONSOLIDATION ?= Delete
# PACKAGES packages are tested at once, with SANDBOXES live tests each. That fills two cores.
PACKAGES ?= 2
SANDBOXES ?= 4
# These start first, so that the other packages run while they wait.
LONGEST_TESTS := ./test/e2e ./test/soak

CONTROLLER_GEN_VERSION := v0.23.0
CRD_REF_DOCS_VERSION := v0.3.0
GOLANGCI_LINT_VERSION := v2.15.0
HELM_VERSION := v4.3.2
KUEUE_VERSION := v0.17.8

# A tool's folder names its version, so that changing a pin rebuilds it.
CONTROLLER_GEN ?= bin/pinned/$(CONTROLLER_GEN_VERSION)/controller-gen
CRD_REF_DOCS ?= bin/pinned/$(CRD_REF_DOCS_VERSION)/crd-ref-docs
GOLANGCI_LINT ?= bin/pinned/$(GOLANGCI_LINT_VERSION)/golangci-lint
HELM ?= bin/pinned/$(HELM_VERSION)/helm
KUEUE ?= bin/pinned/$(KUEUE_VERSION)/kueue

KUBERNETES := $(addprefix bin/,kube-apiserver kube-controller-manager kube-scheduler kubectl)
# Unstamped, Kubernetes code takes itself for v0.0.0.
KUBERNETES_VERSION = $(shell go list -m -f '{{.Version}}' k8s.io/kubernetes)
LDFLAGS = -s -w -X k8s.io/component-base/version.gitVersion=$(KUBERNETES_VERSION)
# The linter runs vet. Each further run would analyze all of Kubernetes again.
GO_TEST = HEADROOM_BIN=$(CURDIR)/bin KUBEBUILDER_ASSETS=$(abspath $(or $(KUBEBUILDER_ASSETS),bin)) go test -count=1 -vet=off
RACE_TEST = CGO_ENABLED=1 GOGC=400 $(GO_TEST) -race -gcflags=all=-dwarf=false -short -timeout 30m

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^##@/ {print "\n" substr($$0, 5)} /^[a-z0-9-]+:.*## / {printf "  %-17s %s\n", $$1, $$2}' Makefile

##@ Build and run

.PHONY: build
build: ## Build the four programs into bin/
	@echo "Building Headroom. The first build compiles the Kubernetes scheduler: 5 to 10 minutes on two cores."
	@go build -ldflags '$(LDFLAGS) -X headroom.dev/headroom/pkg/version.release=$(VERSION)' -o bin/ $(PROGRAMS)

.PHONY: tools
tools: $(KUBERNETES) bin/etcd bin/kwok ## Build the sandbox's control plane and kubectl into bin/

$(KUBERNETES): bin/%: go.mod
	@echo "Building $* for the sandbox. The whole control plane takes 4 to 8 minutes more, once."
	@go build -ldflags '$(LDFLAGS)' -o $@ k8s.io/kubernetes/cmd/$* && touch $@

bin/etcd: PACKAGE := go.etcd.io/etcd/server/v3
bin/kwok: PACKAGE := sigs.k8s.io/kwok/cmd/kwok
bin/etcd bin/kwok: go.mod
	@echo "Building $(@F) for the sandbox."
	@go build -ldflags '-s -w' -o $@ $(PACKAGE) && touch $@

.PHONY: demo
demo: build tools ## Play the demo on a local control plane with simulated machines
	@bin/headroom-sandbox demo

.PHONY: install
install: build ## Copy the kubectl plugin and the two daemons to PREFIX/bin (default /usr/local)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/kubectl-headroom bin/headroom-controller bin/headroom-scheduler '$(DESTDIR)$(PREFIX)/bin'
	ln -sf kubectl-headroom '$(DESTDIR)$(PREFIX)/bin/kubectl_complete-headroom'

.PHONY: image
image: ## Build the container image IMAGE for ARCH into dist/, or with PUSH=1 into its registry
ifdef CONTAINER_TOOL
	$(CONTAINER_TOOL) build --build-arg VERSION=$(VERSION) -t $(IMAGE) .
else
	@mkdir -p dist
	for arch in $(ARCH); do \
		GOOS=linux GOARCH=$$arch go build -buildvcs=false -ldflags '$(LDFLAGS) -X headroom.dev/headroom/pkg/version.release=$(VERSION)' \
			-o bin/linux-$$arch/ ./cmd/headroom-controller ./cmd/headroom-scheduler || exit; \
	done
	go -C hack/image run . -name '$(IMAGE)' $(IMAGE_OUTPUT) $(foreach arch,$(ARCH),'$(arch)=$(CURDIR)/bin/linux-$(arch)')
endif

.PHONY: dist
dist: build tools ## Write this platform's release archives and their checksums to dist/
	hack/dist.sh $(VERSION)

.PHONY: clean
clean: ## Remove bin/ and dist/
	rm -rf bin dist

##@ Check

.PHONY: test
test: build tools ## Run the unit, integration and end-to-end tests
	GOGC=400 $(GO_TEST) -timeout 45m -p $(PACKAGES) -parallel $(SANDBOXES) $(LONGEST_TESTS) ./...
	go -C hack/image test ./...

.PHONY: test-integration
test-integration: build tools ## Run the integration tests alone; UPSTREAM_CRDS=DIR runs them on those CRDs
	UPSTREAM_CRDS=$(abspath $(UPSTREAM_CRDS)) $(GO_TEST) -timeout 20m ./test/integration/...

.PHONY: test-compat
test-compat: build tools ## Check the API, flags, fields, metrics and stored objects against the first release
	$(GO_TEST) ./test/compat

.PHONY: test-race
test-race: tools ## Run the tests of the code that starts goroutines under the race detector (needs a C compiler)
	$(RACE_TEST) ./pkg/autoscaler/... ./pkg/scheduler/... ./pkg/nodegroup/... ./pkg/offline/... ./pkg/served
	$(RACE_TEST) -run 'Progress|TestReplay(Finds|Plays|Runs|Prints|WithAFleet)' ./pkg/cli

.PHONY: test-chart
test-chart: build tools $(HELM) ## Lint the chart, then install, upgrade and uninstall it on the sandbox
	$(HELM) lint --strict manifests/chart
	HELM=$(abspath $(HELM)) $(GO_TEST) -timeout 15m -run TestChart ./test/install

.PHONY: test-node
test-node: tools $(HELM) ## Run the image under a real kubelet, containerd and Prometheus (Linux, as root)
	hack/test-node.sh --check
	$(MAKE) image CONTAINER_TOOL= PUSH= IMAGE='$(IMAGE)' ARCH=$(shell go env GOARCH)
	HELM=$(abspath $(HELM)) LDFLAGS='$(LDFLAGS)' hack/test-node.sh '$(IMAGE)' $(IMAGE_ARCHIVE) $(UPGRADE_FROM)

.PHONY: test-kueue
test-kueue: build tools $(KUEUE) ## Have the real Kueue admit Jobs through Headroom (a long first build)
	KUEUE=$(abspath $(KUEUE)) $(GO_TEST) -timeout 15m -v ./test/kueue

.PHONY: test-renewal
test-renewal: build tools ## Renew 30 nodes under running services, and audit every write
	$(GO_TEST) -timeout 30m -v -run TestRoll ./test/e2e -args -roll-nodes=30

.PHONY: soak
soak: build tools ## Inject FAULTS random faults (default 500) from SEED on PROVIDER, and check the invariants; FLEET=1 buys through a NodeFleet
	$(GO_TEST) -timeout 0 -v -run TestSoak ./test/soak -args -faults=$(FAULTS) -seed=$(SEED) -provider=$(PROVIDER) -longest-lag=40s $(if $(FLEET),-fleet) \
		-boot-time=3s -consolidation=$(CONSOLIDATION)

.PHONY: bench
bench: tools ## Benchmark the planner and the scheduler plugin
	go test -timeout 0 -run '^$$' -bench . -benchmem ./pkg/... ./test/bench/...

.PHONY: bench-e2e
bench-e2e: build tools ## Benchmark on the sandbox; PEER=<cluster-autoscaler binary> measures that too
	PEER=$(abspath $(PEER)) $(GO_TEST) -timeout 0 -v -run '^$$' -bench . -benchtime 1x ./test/blackbox ./test/e2e ./test/integration

.PHONY: bench-scale
bench-scale: build tools ## Measure the daemons on NODES nodes (default 5000) under churn, beside PEER; needs 24 GiB
	PEER=$(abspath $(PEER)) $(GO_TEST) -timeout 0 -v -run '^$$' -bench 'FullSize/(headroom|peer-tuned-1s)' -benchtime 1x ./test/blackbox -args -full-nodes=$(NODES)

.PHONY: bench-fleet
bench-fleet: build tools ## Measure boots, cost and evictions of a live fleet; see docs/development/benchmarks.md for PRICES, KARPENTER and RUN
	PRICES=$(abspath $(PRICES)) KARPENTER=$(abspath $(KARPENTER)) KARPENTER_CRDS=$(abspath $(KARPENTER_CRDS)) $(GO_TEST) -timeout 0 -v -run '^$$' \
		-bench 'Fleet/$(RUN)' -benchtime 1x $(if $(SHORT),-short) $(if $(KARPENTER),-exec $(CURDIR)/hack/loopback-only.sh) ./test/fleetcost

.PHONY: bench-day
bench-day: build tools ## Measure a working day in true time, and with LIVE=1 on the sandbox too; see docs/development/working-day.md
	PRICES=$(abspath $(PRICES)) TRACES=$(abspath $(TRACES)) $(GO_TEST) -timeout 0 -v -run '^$$' -bench 'TrueTime|Speed' -benchtime 1x ./test/day
ifdef LIVE
	PRICES=$(abspath $(PRICES)) TRACES=$(abspath $(TRACES)) KARPENTER=$(abspath $(KARPENTER)) KARPENTER_CRDS=$(abspath $(KARPENTER_CRDS)) PEER=$(abspath $(PEER)) \
		$(GO_TEST) -timeout 0 -v -run '^$$' -bench 'WorkingDay/$(RUN)' -benchtime 1x $(if $(KARPENTER),-exec $(CURDIR)/hack/loopback-only.sh) ./test/fleetcost \
		$(if $(RESTART),-args -restart)
endif

.PHONY: lint
lint: $(GOLANGCI_LINT) ## Run golangci-lint and go vet on all code and tests
	$(GOLANGCI_LINT) run ./...
	go vet ./...
	cd hack/image && $(abspath $(GOLANGCI_LINT)) run ./... && go vet ./...

##@ Generate

.PHONY: generate
generate: $(CONTROLLER_GEN) $(CRD_REF_DOCS) $(HELM) ## Regenerate deep copies, CRDs, the plain install YAML and the API reference
	CONTROLLER_GEN=$(CONTROLLER_GEN) CRD_REF_DOCS=$(CRD_REF_DOCS) HELM=$(HELM) hack/generate.sh

.PHONY: verify-generated
verify-generated: generate ## Fail if generated files differ from the last commit
	@changed=$$(git status --porcelain -- '*zz_generated*' manifests docs/development/api.md docs/reference/api.md); \
	if [ -n "$$changed" ]; then printf 'Run "make generate" and commit:\n%s\n' "$$changed"; exit 1; fi

# These tools bring their own dependency versions, so they are built outside the module.
bin/pinned/%/controller-gen:
	GOBIN=$(abspath $(@D)) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$*
bin/pinned/%/crd-ref-docs:
	GOBIN=$(abspath $(@D)) go install github.com/elastic/crd-ref-docs@$*
bin/pinned/%/golangci-lint:
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$*
bin/pinned/%/helm:
	GOBIN=$(abspath $(@D)) go install helm.sh/helm/v4/cmd/helm@$*
bin/pinned/%/kueue:
	GOBIN=$(abspath $(@D)) go install sigs.k8s.io/kueue/cmd/kueue@$*
