import threading

import pytest

from javelina.runtime.parallel.helpers import dismiss_idle
from javelina.runtime.parallel.progress import progress
from javelina.runtime.parallel.team import Team
from tests.host import run_python


def test_steps_from_many_threads_are_all_counted_and_no_thread_stays(capsys):
    threads = set(threading.enumerate())
    with progress(2000, "labels", verbose=1) as advance, Team(4) as team:
        team.map(lambda _: advance(), range(2000))
    output, bar = capsys.readouterr()
    assert not output
    assert "labels: 100%" in bar
    assert "2000/2000" in bar
    dismiss_idle()
    assert set(threading.enumerate()) <= threads


def test_an_error_ends_the_bars_line(capsys):
    with pytest.raises(LookupError), progress(5, "labels", verbose=1):
        raise LookupError
    assert capsys.readouterr().err.endswith("\n")


def test_a_bar_leaves_the_host_free_to_choose_a_start_method():
    code = """
import multiprocessing
from javelina.runtime.parallel.helpers import dismiss_idle
from javelina.runtime.parallel.progress import progress

with progress(1, "steps", verbose=1) as advance:
    advance()
print(multiprocessing.get_start_method(allow_none=True))
"""
    assert run_python(code) == "None"
