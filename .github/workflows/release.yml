name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RELEASE_TAG: ${{ github.ref_name }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install -y buildah crossbuild-essential-arm64 jq
          rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu
          rustup default 1.95
          cargo install --locked cargo-deny@0.19.0

      - name: Check the licences
        run: cargo deny --locked check licenses sources

      - name: Build
        run: scripts/release

      - name: Push the image
        run: |
          version=${RELEASE_TAG#v}
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          buildah manifest create release
          for architecture in amd64 arm64; do
            buildah manifest add release "containers-storage:localhost/shm-exporter:$version-$architecture"
          done
          buildah manifest push --all --format v2s2 release "docker://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/shm-exporter:$version"

      - name: Publish the files
        run: gh release create "$RELEASE_TAG" --verify-tag --generate-notes target/dist/*
