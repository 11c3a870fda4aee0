"""The manual's pages and their code blocks."""

import re

from tests.lab import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text())
    return [(language, text) for language, text in found if language in languages]
