"""Rewrites the declared signatures from what the cases reach: `make signatures`."""

import io
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

from javelina._demo import run_demo
from javelina.runtime.compiler import signature
from tests.shipping.cases import Case, cases
from tests.shipping.workloads import FAMILIES, reached_by

HEADER = """\
# Each kernel's signatures, and what reaches them. `make signatures` writes this file, and
# signature.py describes the notation.
"""


def call_each(calls):
    with redirect_stdout(io.StringIO()):
        for call in calls:
            call()


def users_by_call(family):
    calls, users = defaultdict(list), defaultdict(set)
    for case in [Case("demo", (), run_demo)] if family == "demo" else cases(family):
        calls[case.users].append(case.call)
    for inputs, its_calls in calls.items():
        for kernel, found in reached_by(call_each, its_calls):
            assert found != "(?)", f"{kernel} was given a keyword, or a type that no frame holds"
            users[kernel, found] |= {family, *inputs}
    print(family, len(users), flush=True)
    return users


def main():
    signatures, users = {}, defaultdict(set)
    with ProcessPoolExecutor() as pool:
        for reached in pool.map(users_by_call, [*FAMILIES, "demo"]):
            for (kernel, found), its_users in reached.items():
                key = kernel, found.replace("!", "")
                signatures[key] = signature.common(signatures.get(key, found), found)
                users[key] |= its_users
    lines = [
        f"{key[0]}\t{text}\t{' '.join(sorted(users[key]))}\n" for key, text in signatures.items()
    ]
    Path(signature.__file__).with_name("signatures.txt").write_text(HEADER + "".join(sorted(lines)))


if __name__ == "__main__":
    main()
