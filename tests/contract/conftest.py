import pytest

import streamart
from tests.storage.samples import MODEL_NAMES


@pytest.fixture(params=MODEL_NAMES)
def model_class(request):
    """Parametrize a test over all the exported classifiers."""
    return getattr(streamart, request.param)
