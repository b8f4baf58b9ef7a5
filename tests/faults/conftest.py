"""Fixtures of the fault tests, beside the lab's. See tests/README.md."""

import contextlib

import caps
import operators
import pytest
import shim
from kinds import KINDS
from rig import Rig


@pytest.fixture
def rig(request, cluster, webhook, agent):
    """An indirect parameter names another of the KINDS."""
    kind = KINDS[getattr(request, "param", "statefulset")]
    with operators.controller_for(cluster, kind.row):
        made = Rig(cluster, agent, webhook, kind)
        with contextlib.closing(made.witness):
            yield made


@pytest.fixture
def knobs(agent):
    return shim.preload(agent)


@pytest.fixture
def capped(agent):
    return caps.cap(agent)
