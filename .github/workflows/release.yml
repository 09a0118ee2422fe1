# A tag such as v0.1.0 builds the addon for each platform and publishes it. A manual run only builds.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, image: 'node:24-bullseye-slim' }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, image: 'node:24-bullseye-slim' }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04, image: 'node:24-alpine' }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm, image: 'node:24-alpine' }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-msvc, runner: windows-2025 }
          - { target: aarch64-pc-windows-msvc, runner: windows-11-arm }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      IMAGE: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: '1.95', targets: '${{ matrix.target }}' }
      - name: Install Zig, which links against musl or an older glibc than the runner's
        if: matrix.image
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild ziglang
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: npm ci --ignore-scripts
      - name: Build
        run: >-
          npx napi build --release --platform --binary-only --output-dir npm --target "$TARGET"
          --package promptfoo-mcp-eval-binding ${IMAGE:+--cross-compile} -- --locked
      - name: Run the loop, and start and stop servers, on this addon
        run: ${IMAGE:+docker run --rm --volume "$PWD:/package" --workdir /package "$IMAGE"} node --test tests/mcp/prestart.test.js
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.target }}
          path: npm/*.node
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: '1.95' }
      - run: npm ci --ignore-scripts
      - uses: actions/download-artifact@v5
        with: { pattern: addon-*, path: .cache/artifacts }
      - name: Check that the tag, the package and the crate have one version
        run: |
          test "v$(node -p 'require("./package.json").version')" = "$GITHUB_REF_NAME"
          [[ "$(cargo pkgid --package promptfoo-mcp-eval)" == *[@#]"${GITHUB_REF_NAME#v}" ]]
      - name: Make a package for each platform
        run: |
          npm pkg delete scripts
          npx napi create-npm-dirs --npm-dir .cache/platforms
          npx napi artifacts --npm-dir .cache/platforms --output-dir .cache/artifacts
      - name: Publish those, and then the package that names them
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          npx napi prepublish --npm-dir .cache/platforms --tag-style npm --no-gh-release
          npm publish
      - name: Publish the crate
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
        run: cargo publish --locked --package promptfoo-mcp-eval
