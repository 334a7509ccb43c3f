"""Rewrites `digests.json`: `python -m tests.golden.record [PREFIX ...]`.

With prefixes, such as `models/` or `run/keys`, only the matching cases are recorded again.
"""

import importlib
import json
import sys

from tests.golden import harness


def collect_cases():
    paths = sorted(harness.DIGESTS_PATH.parent.glob("test_*.py"))
    modules = [importlib.import_module(f"tests.golden.{path.stem}") for path in paths]
    return {name: case for module in modules for name, case in module.CASES.items()}


def main():
    if reason := harness.get_skip_reason():
        sys.exit(reason)
    cases, digests = collect_cases(), harness.read_digests()
    prefixes = tuple(sys.argv[1:]) or ""
    with harness.start_worker() as worker:
        for name in (name for name in cases if name.startswith(prefixes)):
            case_digests = worker.submit(harness.compute_digests, cases[name]).result()
            if case_digests != digests.get(name):
                print(f"changed: {name}")
            digests[name] = case_digests
    names = sorted(cases.keys() & digests.keys())
    lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(digests[name])}" for name in names)
    harness.DIGESTS_PATH.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
