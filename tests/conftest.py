import os
from pathlib import Path

import pytest
from hypothesis import settings

from custom_nets import NoduleDetector
from custom_nets.datasets.prepare import prepare
from tests.support.phantoms import write_labelled_folder
from tests.support.running import installed

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def _folder_from(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def lidc():
    return _folder_from("NODULE_ZOO_LIDC")


@pytest.fixture(scope="session")
def luna16_tables():
    return _folder_from("NODULE_ZOO_LUNA16")


@pytest.fixture(scope="session")
def detector():
    return NoduleDetector()


@pytest.fixture(scope="session")
def luna_folder(tmp_path_factory):
    """Six phantoms in three subsets, laid out as LUNA16 is."""
    names = [f"subset{number // 2}/1.2.{number}" for number in range(6)]
    return write_labelled_folder(tmp_path_factory.mktemp("luna"), names)


@pytest.fixture(scope="session")
def dataset(luna_folder, tmp_path_factory):
    out = tmp_path_factory.mktemp("dataset")
    assert not prepare(luna_folder, luna_folder / "annotations.csv", out, excluded=luna_folder / "excluded.csv")
    return out


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed("chromium"))
