#!/usr/bin/env python3
"""Builds fleetglass and measures it. `benches/run.py [MEASURE]...`, by the names in measures.ALL; Linux only."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
sys.dont_write_bytecode = True


def enter_environment(*packages):
    """Starts this script again in a virtual environment that has the packages."""
    folder = TARGET / "python"
    if Path(sys.prefix) != folder:
        python = folder / "bin/python"
        if not python.exists():
            venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", *packages], check=True)
        os.execv(python, [python, *sys.argv])


def main():
    if not shutil.which("time"):
        raise SystemExit("GNU time is needed to measure memory. Debian's package is called time.")
    enter_environment("google-cloud-container", "pyte")
    import measures

    known = {measure.__name__: measure for measure in measures.ALL}
    if not known.keys() >= set(sys.argv[1:]):
        raise SystemExit(f"The measures are: {' '.join(known)}")
    binary = os.environ.get("FLEETGLASS_BINARY")
    if not binary:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    print("| Measure | Result | Target |\n| --- | --- | --- |")
    for name in sys.argv[1:] or known:
        for what, result, target, met in known[name](binary or TARGET / "release/fleetglass"):
            print(f"| {what} | {result} | {target}{' (missed)' if met is False else ''} |", flush=True)


if __name__ == "__main__":
    main()
