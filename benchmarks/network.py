"""What the field would pick instead: a small convolutional network on raw IQ. It needs PyTorch."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

EPOCHS, BATCH = 50, 64
_WIDTHS = (2, 16, 32, 32, 32, 32)


class Network:
    """Five strided convolutions and two dense layers, trained with random phase on the CPU."""

    def __init__(self, threads: int, seed: int = 0) -> None:
        torch.set_num_threads(threads)
        torch.manual_seed(seed)

    def fit(self, x: np.ndarray, labels: np.ndarray) -> "Network":
        bursts, targets = torch.tensor(x), torch.tensor(labels)
        blocks = [nn.Sequential(nn.Conv1d(a, b, 7, 2, 3), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(_WIDTHS)]
        width = _WIDTHS[-1] * -(-x.shape[1] // 2 ** len(blocks))
        head = [nn.Flatten(), nn.Dropout(0.3), nn.Linear(width, 64), nn.ReLU(), nn.Linear(64, labels.max() + 1)]
        self.layers = nn.Sequential(*blocks, *head)
        optimiser = torch.optim.AdamW(self.layers.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=EPOCHS * -(-len(x) // BATCH))
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(x)).split(BATCH):
                turned = bursts[rows] * torch.exp(2j * np.pi * torch.rand(len(rows), 1))
                optimiser.zero_grad()
                nn.functional.cross_entropy(self._logits(turned), targets[rows]).backward()
                optimiser.step()
                schedule.step()
        self.layers.eval()
        return self

    def _logits(self, bursts: torch.Tensor) -> torch.Tensor:
        return self.layers(torch.view_as_real(bursts).transpose(1, 2).contiguous())

    def predict(self, x: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self._logits(torch.tensor(x)).argmax(1).numpy()
