"""Simulated versions, and one gate between two of them. Outcomes go straight into the product's paired table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tracker.analysis.checks import run_checks
from tracker.analysis.looks import Family, Fresh
from tracker.analysis.rounds import Rounds, last_look
