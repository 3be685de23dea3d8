# Builds and boots every built-in recipe from what upstream really publishes. All other tests use the twin.
name: upstream

on:
  schedule:
    - cron: "17 4 * * 1,4"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  e2e-upstream:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Make room for five releases in two architectures
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Install kind and kubectl
        uses: helm/kind-action@v1
        with:
          install_only: true
          version: v0.33.0
      - name: Build nodesmith
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          make release
      # The repository's variable can name a Debian mirror, without which every package comes from the snapshot service.
      - name: Test against the real hosts
        env:
          NODESMITH_MIRRORS: ${{ vars.NODESMITH_MIRRORS }}
        run: sudo --preserve-env=CI,NODESMITH_MIRRORS env "PATH=$PATH" make --old-file=release e2e-upstream
