"""How late labels arrive, and what that says about predictions whose labels are still to come."""

from monitor.delays.cohorts import Cohorts, gather
from monitor.delays.outlook import Outlook, Projection, Shares
from monitor.delays.tracker import Delays, DelaysState

__all__ = ["Cohorts", "Delays", "DelaysState", "Outlook", "Projection", "Shares", "gather"]
