name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      NAME: fleetglass-${{ github.ref_name }}-${{ matrix.target }}
      CARGO_PROFILE_RELEASE_STRIP: "true"
      # Takes aws-lc's own assembled objects, since the Windows image has no assembler for them.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - if: runner.os == 'Linux'
        run: cargo test --locked
      - run: cargo install --locked --path . --root "$NAME" --no-track
      - name: Check the version, and run the demo
        run: |
          test "$("$NAME/bin/fleetglass" --version)" = "fleetglass ${GITHUB_REF_NAME#v}"
          "$NAME/bin/fleetglass" --demo --context staging get pools
      - name: Pack
        run: |
          "$NAME/bin/fleetglass" man --into "$NAME/man"
          mkdir "$NAME/completions" dist
          for shell in bash zsh fish powershell; do
            "$NAME/bin/fleetglass" completions "$shell" > "$NAME/completions/fleetglass.$shell"
          done
          cp -R README.md LICENSE config.example.toml docs assets "$NAME"
          if [ "$RUNNER_OS" = Windows ]; then 7z a "dist/$NAME.zip" "$NAME"; else tar -czf "dist/$NAME.tar.gz" "$NAME"; fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum fleetglass-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes fleetglass-* SHA256SUMS
