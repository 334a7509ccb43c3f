import shutil

import pytest


@pytest.fixture(scope="package")
def spark():
    if not shutil.which("java"):
        pytest.skip("Spark needs Java 17 or later, and there is none on the PATH")
    from tests.spark.session import start_spark

    session = start_spark()
    yield session
    session.stop()
