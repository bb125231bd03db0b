name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  describe:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the version in Cargo.toml
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: anchore/sbom-action@v0
        with:
          file: Cargo.lock
          format: cyclonedx-json
          output-file: outcrop.cdx.json
          upload-artifact: false
          upload-release-assets: false
      - uses: actions/upload-artifact@v4
        with:
          name: sbom
          path: outcrop.cdx.json
          if-no-files-found: error

  build:
    needs: describe
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install the Rust that Cargo.toml names
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --no-self-update
          rustup default "$rust"
      - name: Build and test for Linux
        if: runner.os == 'Linux'
        run: |
          cargo rustc --locked --release --bin outcrop -- -C target-feature=+crt-static
          # Ubuntu gives user namespaces only to root.
          sudo scripts/test-release --static target/release/outcrop
          docker run --rm --volume "$PWD/target/release/outcrop:/outcrop:ro" alpine:3 /outcrop --version
      - name: Build and test for macOS
        if: runner.os == 'macOS'
        env:
          MACOSX_DEPLOYMENT_TARGET: "11.0"
        run: |
          cargo build --locked --release --bin outcrop
          scripts/test-release target/release/outcrop
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: target/release/outcrop
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: built
      - name: Package
        run: |
          mkdir dist
          cp built/sbom/outcrop.cdx.json dist
          for arch in x86_64 aarch64; do
            scripts/package --image "built/$arch-unknown-linux-gnu/outcrop" "$arch-unknown-linux-gnu" dist
            scripts/package "built/$arch-apple-darwin/outcrop" "$arch-apple-darwin" dist
          done
      # The image runs no command while it is built, so arm64 needs no emulator.
      - uses: docker/setup-buildx-action@v3
      - name: Push the image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 \
            --file deploy/Dockerfile.release \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" dist/image
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$PRERELEASE" \
            dist/outcrop* dist/install dist/SHA256SUMS
