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
  test:
    uses: ./.github/workflows/pull-request.yml

  install:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable
      - run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring
      - run: scripts/try-install

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, name: x86_64-linux }
          - { runner: ubuntu-24.04-arm, name: aarch64-linux }
          - { runner: macos-15-intel, name: x86_64-macos }
          - { runner: macos-15, name: aarch64-macos }
          - { runner: windows-2025, name: x86_64-windows }
          - { runner: windows-11-arm, name: aarch64-windows }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: convoi-${{ github.ref_name }}-${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - if: runner.os == 'Linux'
        run: |
          program=$(scripts/build-linux)
          scripts/package "$program" "$NAME"
          mkdir context && cp "$program" context
          docker build --tag convoi --file packaging/Containerfile context
          docker save convoi | gzip >"target/dist/$NAME-image.tar.gz"
      - if: runner.os == 'macOS'
        run: |
          cargo build --locked --release
          scripts/package target/release/convoi "$NAME"
      - if: matrix.name == 'x86_64-windows'
        uses: ilammy/setup-nasm@v1
      - if: runner.os == 'Windows'
        run: |
          cargo build --locked --release
          scripts/package target/release/convoi.exe "$NAME"
        env:
          # So that it needs no Visual C++ runtime.
          RUSTFLAGS: -C target-feature=+crt-static
      # Every platform makes npm's launcher, and one copy is enough.
      - if: matrix.name != 'x86_64-linux'
        run: rm target/dist/convoi-[0-9]*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: target/dist

  publish:
    needs: [test, install, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum convoi* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes convoi* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
