#!/usr/bin/env python3
"""Records what a release offers to scripts, and what its dashboard stores: record.py BINARY

It writes surface.json, dashboard.json and cache.gz beside itself. The test runs the same commands in the same order.
"""
import fcntl
import json
import os
import pty
import re
import select
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

HERE, BINARY = Path(__file__).resolve().parent, Path(sys.argv[1]).resolve()
READS = """get clusters|get pools|get projects|get operations|get nodes a/web|describe a|describe a/web|check --all|check --list
set --list|drift --all --against baseline.toml|diff a/web a/system|history|rollout list|rollout status|doctor|config path|config keys"""
CHANGES = """resize a/web --per-zone 5|set a/web max-surge=3|autoscale a/batch --min 1 --max 12|close-port a/system|upgrade a/web
add-pool a/system extra|delete-pool a/extra --accept big-shrink|add-exclusion a sale --until 3d|remove-exclusion a sale
resize a/web --total 18|undo|replace a/batch spot=true --accept big-shrink|rollout set max-surge=2 --filter name=system|rollout upgrade --to 1.35.8"""
OTHERS = """snapshot|wait|export a/web --as terraform|export a --as config-connector|completions bash|man|config init
cancel a/web --yes|resume a/web --dry-run|rollback a/web --yes|end-soak a/web --yes|rollout pause|rollout resume|rollout abort
resize a/web --per-zone 1 --yes|resize a/web --per-zone 1|--read-only resize a/web --per-zone 6 --yes|describe nothing|describe web
--project unknown get pools -o json|get pools --filter nonsense=1"""


def listed(text):
    return re.split(r"[|\n]", text)


def fields(value, at=""):
    """Each path that holds a value, with that value's type."""
    if isinstance(value, dict):
        return {f"{at}.{key}" for key in value}.union(*(fields(inner, f"{at}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return set().union(*(fields(item, f"{at}[]") for item in value))
    return set() if value is None else {f"{at}: { {bool: 'flag', str: 'text'}.get(type(value), 'number') }"}


def options(run, path=()):
    """By command."""
    text = run([*path, "--help"]).stdout
    found = {" ".join(path): sorted(set(re.findall(r"--?[a-z][a-z-]*", " ".join(re.findall(r"(?m)^ {2,6}((?:-\w, )?--[a-z-]+)", text)))))}
    commands = re.search(r"Commands:\n(.*?)\n\n", text, re.S)
    for name in re.findall(r"(?m)^  ([a-z][a-z-]*) ", commands[1]) if commands else []:
        found |= {} if name == "help" else options(run, (*path, name))
    return found


def use_dashboard(home, env):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    dashboard = subprocess.Popen([BINARY, "--project", "p"], env=env, stdin=slave, stdout=slave, stderr=slave, start_new_session=True)
    for keys in ["", "5", "+", *"config.diskType", "\r", "3", "C", " ", "\x1b", "/", *"name=web", "\r", "F", *"mine", "\r", "", "", "q"]:
        os.write(master, keys.encode())
        time.sleep(0.3 if keys else 3)
        while select.select([master], [], [], 0)[0]:
            os.read(master, 1 << 16)
    dashboard.wait(10)
    shutil.copyfile(home / ".local/state/fleetglass/dashboard.json", HERE / "dashboard.json")
    shutil.copyfile(next(home.glob(".cache/fleetglass/fleets/*/*.gz")), HERE / "cache.gz")


def record(home, env):
    run = lambda words: subprocess.run([BINARY, *words], env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    commands = [f"{change} {how} -o json" for change in listed(CHANGES) for how in ["--dry-run", "--yes"]]
    commands += [f"{read} -o {format}" for read in listed(READS) for format in ["json", "csv"]] + listed(OTHERS)
    runs = []
    for command in commands:
        done = run(["--project", "p", *shlex.split(command)])
        is_json, is_csv = done.stdout.startswith(("{", "[")), command.endswith("csv")
        runs.append({"command": command, "exit": done.returncode, "header": done.stdout.split("\n")[0] if is_csv else None,
                     "fields": sorted(fields(json.loads(done.stdout))) if is_json else []})
    names = lambda command, key: [row[key] for row in json.loads(run([*command.split(), "-o", "json"]).stdout)]
    keys = [{key: row[key] for key in ["action", "keys"]} for row in json.loads(run(["config", "keys", "-o", "json"]).stdout)]
    surface = {"options": list(options(run).items()), "runs": runs, "keys": keys,
               "rules": names("check --list", "rule"), "settings": names("set --list", "alias")}
    lists = (f'"{name}": [\n' + ",\n".join(map(json.dumps, items)) + "\n]" for name, items in surface.items())
    (HERE / "surface.json").write_text("{" + ",\n".join(lists) + "}\n")


with tempfile.TemporaryDirectory() as folder:
    env = {"HOME": folder, "TERM": "xterm-256color", "GCE_METADATA_HOST": "127.0.0.1:9", "CLOUDSDK_AUTH_ACCESS_TOKEN": "sim-variable"}
    with subprocess.Popen([BINARY, "sim", "--listen", "127.0.0.1:0", "--fleet", HERE / "fleet.json"], env=env, stdout=subprocess.PIPE, text=True) as sim:
        try:
            env["CLOUDSDK_API_ENDPOINT_OVERRIDES_CONTAINER"] = sim.stdout.readline().strip()
            shutil.copy(HERE / "baseline.toml", folder)
            use_dashboard(Path(folder), env)
            record(Path(folder), env)
        finally:
            sim.kill()
