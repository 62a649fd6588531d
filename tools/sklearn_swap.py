"""A pytest plugin that runs scikit-learn's installed tests with javelina's classes swapped in.

`make test-sklearn` calls it. Many of those tests read private names or expect a particular
solver's messages, so the result is a list to read, not a gate. The summary groups the failures
by their cause.
"""

import inspect
import random
import re
import sys
from collections import Counter, defaultdict

import pytest
from sklearn.utils import all_estimators

import javelina

SWAPPED = {name: kind for name, kind in all_estimators() if name in javelina.__all__}
_SWAPPED_NAME = re.compile(rf"\b_?(Sparse)?({'|'.join(SWAPPED)})\b")


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=4, help="the most cases of one test function")


def pytest_configure(config):
    for name, theirs in SWAPPED.items():
        private_module = theirs.__module__
        public_module = private_module.partition("._")[0]
        for module in private_module, public_module:
            setattr(sys.modules[module], name, getattr(javelina, name))


def _uses_a_swapped_class(item):
    arguments = getattr(getattr(item, "callspec", None), "params", {})
    names = [getattr(value, "__name__", type(value).__name__) for value in arguments.values()]
    return bool(_SWAPPED_NAME.search(" ".join([inspect.getsource(item.function), *names])))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Keep a seeded sample of each function's cases, since some functions have thousands."""
    by_function = defaultdict(list)
    for item in items:
        by_function[item.function].append(item)
    items.clear()
    for cases in by_function.values():
        random.Random(0).shuffle(cases)
        items += [case for case in cases[:100] if _uses_a_swapped_class(case)][
            : config.option.cases
        ]


def pytest_terminal_summary(terminalreporter):
    tests_by_cause = defaultdict(Counter)
    for report in terminalreporter.stats.get("failed", []):
        cause = " ".join(report.longrepr.reprcrash.message.split())[:200]
        function = report.nodeid.rpartition("::")[2].partition("[")[0]
        tests_by_cause[re.sub(r"\d[\d.e+-]*", "N", cause)][function] += 1
    terminalreporter.section("failures by cause")
    for cause, tests in sorted(tests_by_cause.items(), key=lambda pair: -pair[1].total()):
        terminalreporter.line(f"{tests.total():4d} {cause}\n       {', '.join(tests)}")
