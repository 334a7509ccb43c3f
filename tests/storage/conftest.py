import pytest

import streamart
from tests.contract.streams import train_model
from tests.storage.samples import generate_mixed_rows


@pytest.fixture
def model():
    return train_model(streamart.StreamARTMAP(), generate_mixed_rows(40))
