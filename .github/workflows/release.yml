name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Build for Linux
        if: runner.os == 'Linux'
        run: |
          pip install "maturin[zig]"
          maturin build --release --sdist --zig --compatibility manylinux2014 --out dist
      - name: Build for macOS or Windows
        if: runner.os != 'Linux'
        run: |
          pip install maturin
          maturin build --release --out dist
      - name: Run the main job from the wheel
        env:
          PYTHONUTF8: "1"
        run: |
          pip install dist/*.whl
          python examples/dax.py | grep "1% quantile: -2.98%"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: |
            dist/*.whl
            ${{ matrix.runner == 'ubuntu-24.04' && 'dist/*.tar.gz' || '' }}

  attach:
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Attach the files to the tag's release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" dist/* --clobber
