# A tag such as v0.2.0 builds the addon for each platform and publishes it. A manual run only builds.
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
          npx napi build --profile dist --platform --binary-only --output-dir npm --target "$TARGET"
          --package promptfoo-mcp-eval-binding ${IMAGE:+--cross-compile} -- --locked
      - name: Run the loop, and start and stop servers, on this addon
        run: ${IMAGE:+docker run --rm --volume "$PWD:/package" --workdir /package "$IMAGE"} node --test tests/mcp/prestart.test.js
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.target }}
          path: npm/*.node
          if-no-files-found: error

  # Both jobs log in by trusted publishing, and skip what is published. After a failure, run them again.
  npm:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions: { contents: read, id-token: write }
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: '1.95' }
      - name: Check that the tag, the package and the crate have one version
        run: |
          test "v$(node -p 'require("./package.json").version')" = "$GITHUB_REF_NAME"
          [[ "$(cargo pkgid --package promptfoo-mcp-eval)" == *[@#]"${GITHUB_REF_NAME#v}" ]]
      - uses: actions/download-artifact@v5
        with: { pattern: addon-*, path: .cache/addons, merge-multiple: true }
      - run: node scripts/publish.js .cache/addons "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"

  crate:
    needs: npm
    runs-on: ubuntu-24.04
    environment: release
    permissions: { contents: read, id-token: write }
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@master
        with: { toolchain: '1.95' }
      - uses: rust-lang/crates-io-auth-action@v1
        id: login
      - env:
          CARGO_REGISTRY_TOKEN: ${{ steps.login.outputs.token }}
        # Outside the clone, `cargo info` cannot find the crate anywhere but in the registry.
        run: >-
          (cd "$RUNNER_TEMP" && cargo info "promptfoo-mcp-eval@${GITHUB_REF_NAME#v}")
          || cargo publish --locked --package promptfoo-mcp-eval
