"""A simulated launcher and a simulated full disk, on one process without MPI."""

import errno
import os
from types import SimpleNamespace

import pytest

from javelina import GaussianNB, mpi
from javelina.mpi import _wire
from javelina.mpi._checkpoint import Checkpoints, Saved
from javelina.mpi._ranks import Ranks

ALONE = SimpleNamespace(rank=0, size=1, gather=lambda _, own: [own], meet=lambda _: None)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs affinities")
def test_open_mpis_binding_is_reported(monkeypatch):
    monkeypatch.setattr(_wire, "library", lambda: SimpleNamespace(Get_processor_name=str))
    monkeypatch.setattr(os, "cpu_count", lambda: 10_000)
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "1")
    with pytest.warns(UserWarning, match="--bind-to none"):
        Ranks.threads(ALONE, None)


@pytest.mark.parametrize("variable", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"])
def test_a_rank_that_its_launcher_left_alone_raises(monkeypatch, variable):
    world = SimpleNamespace(Get_size=lambda: 1)
    library = SimpleNamespace(
        COMM_WORLD=world, COMM_NULL=None, Intracomm=SimpleNamespace, get_vendor=lambda: ["MPICH"]
    )
    monkeypatch.setattr(_wire, "library", lambda: library)
    monkeypatch.setenv(variable, "4")
    with pytest.raises(
        RuntimeError, match=rf"started 4 ranks \({variable}\), but this one is alone"
    ):
        mpi.fit(GaussianNB(), [[0], [1]], [0, 1])


def test_a_full_disk_names_the_folder_and_keeps_the_last_step(monkeypatch, tmp_path):
    codec = SimpleNamespace(dump=lambda *states: states)
    checkpoints = Checkpoints(ALONE, tmp_path, every=1, estimator=None, codec=codec, identity={})
    checkpoints.count_step(Saved(None, 1, 1))

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"{tmp_path.name}: No space"):
        checkpoints.count_step(Saved(None, 2, 2))
    assert [path.name for path in tmp_path.iterdir()] == ["rank0-step1.checkpoint"]
