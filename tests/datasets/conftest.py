import json

import pytest

from tracker.config import SuiteConfig
from tracker.datasets.columns.cases import make_case
from tracker.datasets.suites import read_suite


@pytest.fixture
def read(tmp_path):
    """The cases of a file, which is first written if it has `content`."""

    def cases(name, content=None, **settings):
        if content is not None:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        table = read_suite(SuiteConfig(cases=str(name), **settings), tmp_path)
        return [make_case(table, row, "suite") for row in table.rows]

    return cases
