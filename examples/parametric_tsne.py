"""Parametric t-SNE: train a network that maps handwritten digits to the plane.

Unlike a t-SNE map, the network places new digits in one forward pass. Run it with
`python examples/parametric_tsne.py`; it uses a GPU if there is one.
"""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from entroscale.torch import entropic_affinity, nearest_neighbors

BATCH, PERPLEXITY = 337, 10


def kl_divergence(x, y):
    """Give t-SNE's loss between a batch of points and their places in the map."""
    graph = entropic_affinity(x, PERPLEXITY)
    conditional = x.new_zeros(len(x), len(x)).scatter(1, graph.indices, graph.probabilities)
    p = (conditional + conditional.T) / (2 * len(x))
    kernel = 1 / (1 + torch.cdist(y, y).square())
    q = kernel / (kernel.sum() - kernel.trace())
    return (torch.xlogy(p, p) - p * q.log()).sum()


def train(x, n_epochs):
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2)
    network = nn.Sequential(*layers).to(x.device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(n_epochs):
        for batch in x[torch.randperm(len(x))].tensor_split(len(x) // BATCH):
            optimizer.zero_grad()
            kl_divergence(batch, network(batch)).backward()
            optimizer.step()
    return network


def main(n_epochs=100):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    pixels, digits = load_digits(return_X_y=True)
    parts = train_test_split((pixels / 16).astype("float32"), digits, random_state=0)
    x, new_x, labels, new_labels = (torch.tensor(part, device=device) for part in parts)

    network = train(x, n_epochs)
    with torch.no_grad():
        neighbors = nearest_neighbors(network(x), 5, queries=network(new_x))
    accuracy = (labels[neighbors.indices].mode().values == new_labels).float().mean().item()
    print(f"{accuracy:.1%} of {len(new_x)} unseen digits land among their own kind")
    return accuracy


if __name__ == "__main__":
    main()
