import copy
import pickle

import pytest

from streamart.storage import dumps, loads

COPY_FUNCTIONS = {
    "file": lambda model: loads(dumps(model)),
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "clone": lambda model: model.clone(include_attributes=True),
    "deepcopy": copy.deepcopy,
}


@pytest.fixture(params=COPY_FUNCTIONS)
def copy_model(request):
    """Return each function that copies a model with its learned state."""
    return COPY_FUNCTIONS[request.param]
