"""Every job kind for system tests: its objects, a stand-in controller, and the real one."""

from .crds import define
from .real import real_controller
from .table import KINDS, TRAIN_JOB, Kind, controller_for

__all__ = ["KINDS", "TRAIN_JOB", "Kind", "controller_for", "define", "real_controller"]
