# Releases node images from a repository that holds recipes/NAME.toml, each with its lock.
# Copy it to .github/workflows/, and set the repository variables NODESMITH_GIT and NODESMITH_REV to the git URL and
# the commit of the nodesmith that you use. For a workflow that holds secrets, pin each action to a commit too.
name: Release node images

on:
  push:
    tags: ["release-*"]

concurrency: release

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  tool:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/cache@v4
        id: cache
        with:
          path: tool
          key: nodesmith-${{ runner.arch }}-${{ vars.NODESMITH_REV }}
      - name: Build nodesmith
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.NODESMITH_GIT }}
          REV: ${{ vars.NODESMITH_REV }}
        run: |
          rustup update stable
          cargo install --locked --root tool --git "$URL" --rev "$REV"
      - uses: actions/upload-artifact@v4
        with:
          name: nodesmith
          path: tool/bin/nodesmith

  image:
    needs: tool
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
      id-token: write # cosign signs as this workflow
    strategy:
      fail-fast: false
      matrix:
        recipe: [v1.34, v1.35, v1.36]
    env:
      RECIPE: recipes/${{ matrix.recipe }}.toml
      NODESMITH_CACHE: ${{ github.workspace }}/.nodesmith-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: nodesmith
      - run: sudo install nodesmith /usr/local/bin/
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - uses: sigstore/cosign-installer@v3
      - uses: actions/cache@v4
        with:
          path: ${{ env.NODESMITH_CACHE }}
          key: inputs-${{ matrix.recipe }}-${{ hashFiles(format('recipes/{0}.lock', matrix.recipe)) }}
          restore-keys: inputs-${{ matrix.recipe }}-

      - name: Build
        run: |
          digest=$(nodesmith build --locked "$RECIPE" --out image)
          echo "DIGEST=$digest" >>"$GITHUB_ENV"
      - name: Boot a cluster
        run: nodesmith test oci:image

      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the bytes that were tested
        run: |
          nodesmith publish --locked "$RECIPE" --expect "$DIGEST" \
            --to "ghcr.io/${GITHUB_REPOSITORY,,}/node" --release part.json
      - name: Sign
        run: cosign sign --yes --recursive "ghcr.io/${GITHUB_REPOSITORY,,}/node@$DIGEST"
      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.recipe }}
          path: part.json

  release:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - run: sudo install nodesmith/nodesmith /usr/local/bin/
      - name: Write the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          nodesmith release merge part-*/part.json --out release.json
          nodesmith release notes release.json >notes.md
          gh release create "$GITHUB_REF_NAME" release.json --notes-file notes.md
