import pytest

from streamart import artmap

MODEL_CLASSES = [
    artmap.FuzzyARTMAP,
    artmap.ALSLMAP,
    artmap.ExplicitImplicitARTMAP,
    artmap.GaussianARTMAP,
    artmap.HypersphereARTMAP,
]


@pytest.fixture(params=MODEL_CLASSES)
def model_class(request):
    return request.param
