"""Trains a small convolutional network on scikit-learn's digits with thalweg.torch.AdamW."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import thalweg.torch

EPOCHS, BATCH = 12, 64


def main():
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    images, labels = (torch.tensor(array, device=device) for array in load_digits(return_X_y=True))
    images = images.float().view(-1, 1, 8, 8) / 16
    held_out, training = torch.randperm(len(labels)).tensor_split([450])
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 9, 10)),
    ).to(device)
    optimizer = thalweg.torch.AdamW(model.named_parameters())
    steps = EPOCHS * len(training.split(BATCH))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.02, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in training[torch.randperm(len(training))].split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    right = model.eval()(images[held_out]).argmax(dim=1) == labels[held_out]
    print(f"{right.float().mean():.1%} of held-out digits")


if __name__ == "__main__":
    main()
