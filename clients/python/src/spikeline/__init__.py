"""Connects a rig to the spikeline daemon: frames in, fresh predictions out."""

from .control import Control, DaemonError
from .keys import Keys
from .peers import Rig, Task
from .prediction import Prediction, Status
from .refit import intended_velocity

__all__ = ["Control", "DaemonError", "Keys", "Prediction", "Rig", "Status", "Task", "intended_velocity"]
