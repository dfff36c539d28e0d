name: Pull request

on:
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: browser-actions/setup-firefox@v1
        id: firefox
        with:
          firefox-version: latest-esr
      - run: rustup update stable
      # Ubuntu denies user namespaces to unprivileged accounts, and lacks the signing key for Debian's packages.
      - run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update
          sudo apt-get install --yes debian-archive-keyring
      - run: .ci/run
        env:
          CHROMIUM: /usr/bin/google-chrome
          FIREFOX: ${{ steps.firefox.outputs.firefox-path }}

  controller:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - if: runner.os == 'Windows'
        uses: ilammy/setup-nasm@v1
      # The tests' server needs a POSIX shell. WSL 1 shares Windows' loopback.
      - if: runner.os == 'Windows'
        uses: Vampire/setup-wsl@v6
        with:
          distribution: Ubuntu-24.04
          wsl-version: 1
          additional-packages: openssh-server
      - run: cargo clippy --locked -- --deny warnings
      - run: cargo build --locked
      - run: scripts/test-controller target/debug/convoi${{ runner.os == 'Windows' && '.exe' || '' }}
