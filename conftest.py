"""Seed Hypothesis, and run the code blocks of the README and the manual as tests."""

import doctest
import os
from importlib.util import find_spec

import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.evaluators.doctest import DocTestEvaluator
from sybil.parsers.abstract import DocTestStringParser
from sybil.parsers.myst import CodeBlockParser, PythonCodeBlockParser, SkipParser

collect_ignore_glob = ["docs/*.py"]
collect_ignore = ["docs/playground"]  # its tests need Node; see .ci/run

# Every run draws the same examples, unless THOROUGH asks for fresh ones.
settings.register_profile("suite", derandomize=not os.environ.get("THOROUGH"), deadline=None)
settings.load_profile("suite")


@pytest.fixture(scope="module")
def in_an_empty_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        patch.setenv("MPLBACKEND", "Agg")
        yield


class ConsoleBlockParser(CodeBlockParser):
    """Checks the `>>>` examples in a block marked pycon."""

    language = "pycon"

    def __call__(self, document):
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        examples = DocTestStringParser(DocTestEvaluator(flags))
        for block in super().__call__(document):
            for region in examples(block.parsed, document.path):
                region.adjust(block, block.parsed)
                yield region


def as_a_script(namespace):
    namespace.update(__name__="__main__", no_torch=find_spec("torch") is None)


pytest_collect_file = Sybil(
    parsers=[PythonCodeBlockParser(), ConsoleBlockParser(), SkipParser()],
    patterns=["README.md", "docs/*.md"],
    fixtures=["in_an_empty_folder"],
    setup=as_a_script,
).pytest()
