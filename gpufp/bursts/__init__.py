"""Finding bursts in a recording, and bringing narrow ones to baseband."""

from gpufp.bursts.channels import ChannelPlan, choose_plan
from gpufp.bursts.dc import DC_BLOCK, receiver_dc
from gpufp.bursts.detect import DETECTION_BLOCK, detect, reach, settled
from gpufp.bursts.downconvert import downconvert, downconvert_margin
from gpufp.bursts.find import Burst, BurstTable, find_bursts
from gpufp.bursts.types import Bursts, DetectionSettings, Reader

__all__ = [
    "DC_BLOCK",
    "DETECTION_BLOCK",
    "Burst",
    "BurstTable",
    "Bursts",
    "ChannelPlan",
    "DetectionSettings",
    "Reader",
    "choose_plan",
    "detect",
    "downconvert",
    "downconvert_margin",
    "find_bursts",
    "reach",
    "receiver_dc",
    "settled",
]
