"""Looking at the process that the tests run in, and starting fresh ones."""

import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

from threadpoolctl import threadpool_info

from javelina.runtime.parallel.helpers import dismiss_idle

ROOT = Path(__file__).parents[1]
PATIENCE = 120  # seconds after which a wait counts as a hang


def blas_limits():
    """The thread limit of each BLAS that is loaded."""
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def our_threads():
    """Those that are at work, or that a call has not let go of."""
    dismiss_idle()
    return [thread for thread in threading.enumerate() if thread.name.startswith("javelina")]


def start_python(code, cwd=ROOT, **environment):
    """A variable that is given as None is unset."""
    merged = {**os.environ, **environment}
    return subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=cwd,
        env={name: str(value) for name, value in merged.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.strip()


def run_python(code, cwd=ROOT, **environment):
    return output_of(start_python(code, cwd, **environment))


def in_forked_child(call):
    """What `call` returns in a child of this process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(call()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(PATIENCE), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()
