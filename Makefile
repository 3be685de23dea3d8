# Every target does its own set-up. The e2e targets and `bench` need root on Debian 12.
.PHONY: image release test lint e2e e2e-full e2e-hosts bench

# Builds RECIPE (by default recipes/distro.toml) into out/image.
image: release
	RECIPE='$(RECIPE)' scripts/image

release:
	cargo build --release --locked

test:
	cargo test --locked

lint:
	scripts/lint

e2e: release
	tests/e2e/run quick

e2e-full: release
	tests/e2e/run full

e2e-hosts: release
	tests/hosts/run

bench: release
	tests/bench/run
