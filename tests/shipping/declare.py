"""Rewrites the declared signatures from what the cases reach: `make signatures`."""

import io
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from javelina import _demo
from javelina.neighbors._brute import quantizer
from javelina.runtime.compiler import signature
from tests.shipping.cases import Case, cases
from tests.shipping.workloads import FAMILIES, reached_by

HEADER = """\
# Each kernel's signatures, and what reaches them. `make signatures` writes this file, and
# signature.py describes the notation.
"""


def run_demo():
    """Without its count of the listed kernels, which fails on a list that is out of date."""
    with mock.patch.object(_demo, "kernels_in_use"), redirect_stdout(io.StringIO()):
        _demo.run_demo()
        with mock.patch.object(quantizer, "HAS_BYTE_DOT", False):  # as on most CPUs
            _demo.run_demo()


def call_each(chosen, failures):
    """One failure must not hide the others, or waste the minutes of compiling that remain."""
    for case in chosen:
        try:
            case.call()
        except Exception as error:
            failures.append(f"{case.label}: {error!r:.300}")


def users_by_call(family):
    groups, users, failures = defaultdict(list), defaultdict(set), []
    for case in [Case("demo", (), run_demo)] if family == "demo" else cases(family):
        groups[case.users].append(case)
    for inputs, group in groups.items():
        for kernel, found in reached_by(call_each, group, failures):
            if found == "(?)":
                failures.append(f"{kernel} was given a keyword, or a type that no frame holds.")
            else:
                users[kernel, found] |= {family, *inputs}
    print(f"{family}: {len(users)} kinds of call", *failures, sep="\n", flush=True)
    return users, len(failures)


def main():
    signatures, users, n_failures = {}, defaultdict(set), 0
    with ProcessPoolExecutor() as pool:
        for reached, its_failures in pool.map(users_by_call, [*FAMILIES, "demo"]):
            n_failures += its_failures
            for (kernel, found), its_users in reached.items():
                key = kernel, found.replace("!", "")
                signatures[key] = signature.common(signatures.get(key, found), found)
                users[key] |= its_users
    lines = [
        f"{key[0]}\t{text}\t{' '.join(sorted(users[key]))}\n" for key, text in signatures.items()
    ]
    Path(signature.__file__).with_name("signatures.txt").write_text(HEADER + "".join(sorted(lines)))
    if n_failures:
        sys.exit(f"{n_failures} cases failed, so the list may lack what they reach.")


if __name__ == "__main__":
    main()
