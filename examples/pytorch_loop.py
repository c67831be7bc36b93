"""Tune a PyTorch loop that yields its accuracy after each epoch, so that it can be pruned."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from tuner import Float, Int, Study

EPOCHS = 30
images, digits = load_digits(return_X_y=True)
parts = train_test_split((images / 16).astype("float32"), digits, random_state=0)
train_images, held_images, train_digits, held_digits = map(torch.tensor, parts)


def train(rate, decay, units, dropout):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Linear(64, units), nn.ReLU(), nn.Dropout(dropout), nn.Linear(units, 10)
    )
    optimiser = torch.optim.AdamW(network.parameters(), lr=rate, weight_decay=decay)
    for _ in range(EPOCHS):
        network.train()
        for batch in torch.randperm(len(train_digits)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(
                network(train_images[batch]), train_digits[batch]
            ).backward()
            optimiser.step()
        network.eval()
        with torch.no_grad():
            accuracy = (network(held_images).argmax(dim=1) == held_digits).float().mean()
        yield accuracy


space = {
    "rate": Float(1e-4, 1e-1, log=True),
    "decay": Float(1e-4, 1, log=True),
    "units": Int(8, 256, log=True),
    "dropout": Float(0, 0.7),
}
study = Study(space, n_trials=30, max_steps=EPOCHS, seed=0)
study.optimize(train)
epochs = sum(len(trial.curve) for trial in study.trials)
print(
    f"accuracy {study.best.score:.3f} after {epochs} of {30 * EPOCHS} epochs: {study.best.params}"
)
