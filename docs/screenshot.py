#!/usr/bin/env python3
"""Draws the demo as SVG. With no arguments it makes docs/screenshot.svg; `--all FOLDER [FLAG]...`
makes every view and dialog at 80x24 and 160x45. LIGHT=1 draws a light terminal."""

import os
import subprocess
import sys
from html import escape
from itertools import groupby
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "benches"))
from run import ROOT, TARGET, enter_environment

enter_environment("pyte")
import pyte
from rig import Dashboard, Home

WIDTH, HEIGHT, MARGIN = 8.4, 17, 12
DARK = dict(text="d8dbe0", background="17191e", red="f2777a", green="99cc99", brown="e6c07b", cyan="66cccc")
LIGHT = dict(text="000000", background="ffffff", red="990000", green="00a600", brown="999900", cyan="00a6b2")
PALETTE = LIGHT if os.environ.get("LIGHT") else DARK
POOL = ":checkout-eu/untrusted\r"
SCENES = {
    "overview": ["1"], "clusters": ["2"], "pools": [POOL], "versions": ["4"], "settings": ["5"], "drift": ["6"],
    "operations": ["7"], "rollouts-empty": ["8"], "projects": ["P"], "history-empty": ["H"],
    "pool": ["1", "\r"], "cluster": [":ledger\r", "\r"], "document": [POOL, "\r", "\t"], "no-match": ["3/zzz\r"],
    "diff": [POOL, " ", "k", " ", "d"], "help": ["?"], "palette": [":up"], "contexts": ["c"], "columns": ["3C"],
    "export": ["E"], "menu": [POOL, "e"], "resize": [POOL, "s", "0"], "accept": [POOL, "s", "0", "\r"],
    "upgrade": [POOL, "u"], "kubelet": [POOL, "eK"], "new-pool": [POOL, "en"], "exclusion": [":ledger\r", "ex"],
    "rollout": [POOL, " ", ":batch-eu\r", " ", "R"], "production": [":ctx prod\r", "", POOL, "s", "3"],
    "following": [POOL, "u", "", "\r", "", "H"], "rollouts": [POOL, " ", "R", "", "\r", "", ""],
}

set_attributes = pyte.Screen.select_graphic_rendition


def keep_faint(screen, *codes, **_):
    """pyte has no faint text, so it is carried as italics, which fleetglass doesn't use."""
    set_attributes(screen, *{(2,): (3,), (22,): (22, 23)}.get(codes, codes))


pyte.Screen.select_graphic_rendition = keep_faint
# The first sixteen of the 256 colours are the terminal's own.
pyte.graphics.FG_BG_256[1:7] = ["red", "green", "brown", "6699cc", "cc99cc", "cyan"]


def svg(screen):
    colour = lambda name, default: "#" + PALETTE.get(default if name == "default" else name, name)
    size = screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN
    parts = ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0:.0f} {1}" width="{0:.0f}" height="{1}" '.format(*size)
             + 'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="13.95">',
             f'<rect width="100%" height="100%" rx="8" fill="#{PALETTE["background"]}"/>']
    for y in range(screen.lines):
        cells, top = [(x, screen.buffer[y][x]) for x in range(screen.columns)], MARGIN + y * HEIGHT
        for style, run in groupby(cells, lambda cell: cell[1]._replace(data="")):
            run, text, back = list(run), colour(style.fg, "text"), colour(style.bg, "background")
            text, back = (back, text) if style.reverse else (text, back)
            if back != colour("default", "background"):
                parts.append(f'<rect x="{MARGIN + run[0][0] * WIDTH:.1f}" y="{top}" width="{len(run) * WIDTH + 0.4:.1f}" height="{HEIGHT + 0.4}" fill="{back}"/>')
            look = f'fill="{text}"' + ' font-weight="bold"' * style.bold + ' opacity=".6"' * style.italics
            for is_word, word in groupby(run, lambda cell: cell[1].data != " "):
                if is_word and (word := list(word)):
                    parts.append(f'<text x="{MARGIN + word[0][0] * WIDTH:.1f}" y="{top + 13}" textLength="{len(word) * WIDTH:.1f}" {look}>'
                                 + escape("".join(cell.data for _, cell in word)) + "</text>")
    return "\n".join(parts + ["</svg>\n"])


def picture(binary, size, keys, flags=()):
    with Dashboard(Home(binary), "--demo", *flags, size=size) as dashboard:
        dashboard.until(lambda lines: "20 pools" in lines[0] and "loading" not in lines[0])
        dashboard.watch(0.5)
        for key in keys:
            dashboard.send(key)
            dashboard.watch(0.7)
        return svg(dashboard.screen)


binary = os.environ.get("FLEETGLASS_BINARY")
if not binary:
    subprocess.run(["cargo", "build", "--locked"], cwd=ROOT, check=True)
    binary = TARGET / "debug/fleetglass"
match sys.argv[1:]:
    case []:
        (ROOT / "docs/screenshot.svg").write_text(picture(binary, (128, 32), [POOL]))
    case ["--all", folder, *flags]:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, keys in SCENES.items():
            for size in [(80, 24), (160, 45)]:
                (Path(folder) / f"{size[0]}-{name}.svg").write_text(picture(binary, size, keys, flags))
    case _:
        raise SystemExit(__doc__)
