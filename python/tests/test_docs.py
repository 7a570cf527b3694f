"""The examples in the manual and in the package print what they say."""

import doctest
import re
import shutil

import tensim


def test_the_manual(root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page = root / "docs" / "python.md"
    # A fence would pass for output, so each becomes a blank line.
    text = re.sub(r"(?m)^```.*$", "", page.read_text())
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert outcome.attempted and not outcome.failed


def test_the_docstring():
    outcome = doctest.testmod(tensim)
    assert outcome.attempted and not outcome.failed
