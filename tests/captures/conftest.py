import warnings

import pytest

from gpufp.errors import GpufpWarning


@pytest.fixture(autouse=True)
def in_an_empty_folder_with_strict_warnings(tmp_path, monkeypatch):
    """A sound file must open in silence, so a warning that a test does not expect fails it."""
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", GpufpWarning)
        yield
