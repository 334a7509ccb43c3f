import pytest

from tests.golden.harness import compute_digests, get_skip_reason, read_digests, start_worker


@pytest.fixture(scope="package")
def check_case():
    """Return a function that compares the digests of a case with those in `digests.json`."""
    if reason := get_skip_reason():
        pytest.skip(reason)
    expected_digests = read_digests()

    def check_case(name, case):
        actual, expected = worker.submit(compute_digests, case).result(), expected_digests[name]
        changed = [key for key in expected | actual if actual.get(key) != expected.get(key)]
        assert not changed, f"{name}: the outputs {changed} differ from digests.json"

    with start_worker() as worker:
        yield check_case
