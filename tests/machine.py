"""Launching the command, and what this machine can run."""

import sys

import pytest
import torch

DEPTHMASTER = [sys.executable, "-m", "depthmaster"]
TWO_PROCESSES = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", *DEPTHMASTER[1:]]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
