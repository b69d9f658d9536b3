"""The PyTorch interface on CPU tensors. `python -m benchmarks.gpu` times it on a GPU."""

from functools import partial

from benchmarks import datasets
from benchmarks.harness import Case, Peer


def graph(who, X, **options):
    import torch

    from benchmarks import gpu

    indices, probabilities = getattr(gpu, who)(torch.from_numpy(X), **options)
    return indices.numpy(), None if probabilities is None else probabilities.numpy()


def graphs_agree(X, ours, theirs):
    import torch

    from benchmarks import gpu

    x = torch.from_numpy(X)
    n_ours, n_theirs = (gpu.check(x, torch.tensor(found[0]), None)[0] for found in (ours, theirs))
    assert n_ours == 0, f"{n_ours} of our sampled rows are wrong"
    return f"wrong sampled rows: ours 0, theirs {n_theirs}"


def our_layer(X):
    import torch

    from entroscale.torch import DivisiveNormalization

    return DivisiveNormalization(dim=1)(torch.from_numpy(X)).numpy()


def one_liner(X):
    import torch

    x = torch.from_numpy(X)
    return (x / (1 + (x * x).sum(dim=1, keepdim=True)).sqrt()).numpy()


def layers_agree(_, ours, theirs):
    gap = abs(ours - theirs).max()
    assert gap < 1e-6, f"results differ by {gap:.1e}"
    return f"within {gap:.0e}"


CASES = [
    *(
        Case(
            f"graph of CPU tensors by {code}, Fashion {n:,}×50",
            partial(datasets.fashion, n),
            partial(graph, "ours", backend=backend),
            [
                Peer("TorchDR", partial(graph, "torchdr"), 1 if n > 2000 else floor),
                Peer("matmul and topk, search only", partial(graph, "matmul_and_topk"), floor),
            ],
            graphs_agree,
        )
        for code, backend, n, floor in [
            ("Numba, the default", "numba", 2000, 1),
            ("PyTorch's operations", "torch", 2000, 0.2),
            ("PyTorch's operations", "torch", 20_000, 0.5),
        ]
    ),
    Case(
        "DN layer on CPU tensors, 1,000,000×64",
        partial(datasets.noise, 1_000_000, 64),
        our_layer,
        [Peer("the PyTorch one-liner", one_liner)],
        layers_agree,
    ),
]
