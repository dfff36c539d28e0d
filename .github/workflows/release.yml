name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: scripts/try-install

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, name: x86_64-linux }
          - { runner: ubuntu-22.04-arm, name: aarch64-linux }
          - { runner: macos-15-intel, name: x86_64-macos }
          - { runner: macos-15, name: aarch64-macos }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: convoi-${{ github.ref_name }}-${{ matrix.name }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo build --locked --release
      - run: scripts/package target/release/convoi "$NAME"
      - if: runner.os == 'Linux'
        run: |
          mkdir context && cp target/release/convoi context
          docker build --tag convoi --file packaging/Containerfile context
          docker save convoi | gzip >"target/dist/$NAME-image.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: target/dist

  publish:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum convoi-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes convoi-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
