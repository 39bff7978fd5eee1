"""The manual's links, and the pages that the sources and their messages name."""

import re

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """(path, anchor) for each relative link."""
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor)
            for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", without_code)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_leads_to_a_file_and_its_heading():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert any(anchor for _, _, anchor in found)
    assert [f"{page}: {path}#{anchor}" for page, path, anchor in found
            if not path.exists() or (anchor and anchor not in anchors(path))] == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(PAGES[0])} == set()


def test_every_page_that_a_source_names_exists():
    folders = ["bench", "cmake", "examples", "include", "packaging", "scripts", "src", "tests", "viewer/src"]
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*")
               if path.is_file() and "__pycache__" not in path.parts]
    named = [(source, page) for source in sources
             for page in re.findall(r"\bdocs/[\w/-]+\.md", source.read_text(errors="replace"))]
    assert named
    assert [f"{source}: {page}" for source, page in named if not (ROOT / page).is_file()] == []
