"""The imports and compiled models that the fork server of `forked_cli` loads once for all forks."""

import streamart.brokers.kafka
import streamart.brokers.mqtt
import streamart.cli.run
import streamart.cli.serve
from tests.runtime.helpers import create_processor

create_processor().model_cache.warm_up()
create_processor(streamart.FuzzyARTMAP()).model_cache.warm_up()
