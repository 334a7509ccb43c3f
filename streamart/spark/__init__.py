"""One model per key, on Spark Structured Streaming. It needs the `spark` extra."""

try:
    from streamart.spark.query import learn_by_key, load_model
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'streamart.spark needs {error.name}. In a clone of streamart, run: pip install ".[spark]"',
        name=error.name,
    ) from None

__all__ = ["learn_by_key", "load_model"]
