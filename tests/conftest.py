import shutil

import pytest

from tests.support.programs import require, strict


@pytest.fixture(scope="session")
def real_broker():
    """Apache Kafka, shared by all tests. One that stops a broker starts a `RealBroker` itself."""
    from tests.support.kafka import RealBroker

    require("java")
    require("mvn")
    with RealBroker() as broker:
        yield broker


@pytest.fixture(scope="session")
def mock_broker():
    from tests.support.kafka import MockBroker

    with MockBroker() as broker:
        yield broker


@pytest.fixture(scope="session")
def broker(request):
    """Apache Kafka, or librdkafka's mock cluster on a machine without Java or Maven."""
    real = strict() or (shutil.which("java") and shutil.which("mvn"))
    return request.getfixturevalue("real_broker" if real else "mock_broker")
