#!/usr/bin/env python3
"""Lists each published crate's public API in api/, or checks that the listings are current.

It reads the pages of `cargo doc --workspace --all-features --no-deps`, which must have run. The tools
that read rustdoc's JSON need a nightly compiler, and would build every dependency a second time.
"""

import argparse
import difflib
import html
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = ["core", "macros", "agents", "postgres", "server", "sqlite", "temporal"]
ITEM_PAGE = re.compile(r"(struct|enum|trait|fn|type|constant|static|macro|attr|derive)\.(\w+)\.html")
# What follows these on a page belongs to another type of ours, or holds for every type.
BORROWED = re.compile(r'id="(deref-methods|blanket-implementations|implementors)')
BLANKET = re.compile(r"impl<(\w+)\b.* for \1\b")
SECTION = re.compile(r'(?=<h2 id=")')
SIGNATURE = re.compile(r'<(h3|h4) class="code-header">(.*?)</\1>', re.DOTALL)
REEXPORT = re.compile(r"<dt[^>]*><code>(pub use .*?)</code>", re.DOTALL)
TARGET = re.compile(r'title="\w+ ([\w:]+)"')
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)


def text(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*class=\"tooltip\".*?</a>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<div", " <div"))).split())


def signatures(page: str) -> Iterator[str]:
    yield from map(text, DECLARATION.findall(page))
    for section in SECTION.split(page):
        if section.startswith('<h2 id="implementors"'):
            yield from filter(BLANKET.match, (text(markup) for _, markup in SIGNATURE.findall(section)))
        if BORROWED.search(section[:60]):
            continue
        inherent = section.startswith('<h2 id="implementations"')
        automatic = section.startswith('<h2 id="synthetic-implementations"')
        for tag, markup in SIGNATURE.findall(section):
            line = text(markup)
            if automatic and not re.search(r"\b(Send|Sync|Unpin) for", line):
                continue
            if tag == "h3" and line.startswith("impl"):
                yield line
            elif inherent or (line.startswith("type ") and " = " in line):
                yield f"    {line}"


def reexports(page: str) -> Iterator[str]:
    """A module's second paths to items that have their pages elsewhere, as in the prelude."""
    for markup in REEXPORT.findall(page):
        line, targets = text(markup), TARGET.findall(markup)
        # The item's public path, since the path in the source may change freely.
        plain = targets and " as " not in line and "*" not in line
        yield f"pub use {targets[-1]};" if plain else line


def listing(crate: str) -> str:
    docs = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "doc"
    lines: list[str] = []
    for path in sorted((docs / crate).rglob("*.html")):
        module, page = path.parent.relative_to(docs).parts, path.read_text(encoding="utf-8")
        item = ITEM_PAGE.fullmatch(path.name)
        if path.name == "index.html" and (found := sorted(reexports(page))):
            lines += ["# " + "::".join(module), *found, ""]
        elif item and (found := list(signatures(page))):
            # An alias's page repeats what belongs to the type behind it.
            found = found[:1] if item[1] == "type" else found
            lines += ["# " + "::".join([*module, item[2]]), *found, ""]
    if not lines:
        sys.exit(f"no documentation of {crate} in {docs}; run `cargo doc` first")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail on a difference instead of writing")
    check = parser.parse_args().check
    changed = False
    for crate in CRATES:
        path, now = ROOT / "api" / f"workflow-{crate}.txt", listing(f"workflow_{crate}")
        if not check:
            path.write_text(now, encoding="utf-8")
            continue
        before = path.read_text(encoding="utf-8")
        sys.stdout.writelines(difflib.unified_diff(before.splitlines(True), now.splitlines(True), path.name, "now"))
        changed |= before != now
    if changed:
        print("The public API has changed. If no released program breaks, run scripts/public_api.py.")
    return int(changed)


if __name__ == "__main__":
    sys.exit(main())
