# Every target does its own set-up. The e2e targets and `bench` need root on Debian 12.
.PHONY: image release test lint fuzz e2e e2e-full e2e-hosts e2e-upstream bench

# Builds RECIPE (by default recipes/distro.toml) into out/image.
image: release
	RECIPE='$(RECIPE)' scripts/image

release:
	cargo build --release --locked

test:
	cargo test --locked

lint:
	scripts/lint

# Runs the targets in FUZZ (by default all) for a fixed number of inputs, or for FUZZ_SECONDS each.
fuzz:
	scripts/fuzz $(FUZZ)

e2e: release
	tests/e2e/run quick

e2e-full: release
	tests/e2e/run full

e2e-hosts: release
	tests/hosts/run

# The only target that talks to upstream's hosts.
e2e-upstream: release
	tests/e2e/run upstream

bench: release
	tests/bench/run
	tests/bench/commits
	tests/bench/clusters
