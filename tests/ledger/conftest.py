import pytest

from tests.ledger.plain import Driver


@pytest.fixture
def driver(tmp_path):
    driver = Driver(tmp_path)
    yield driver
    driver.ledger.close()
