"""StreamARTMAP, an ensemble: row → space → prototypes and experts → expert outputs → mixer."""

from streamart.streamartmap.classifier import StreamARTMAP, StreamNode

__all__ = ["StreamARTMAP", "StreamNode"]
