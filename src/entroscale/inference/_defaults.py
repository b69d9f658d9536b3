"""The graph that each method works best on."""

from entroscale.affinity import GraphDefaults, exponential

# The perplexity of the first two was chosen on the digits and on Fashion-MNIST.
CLUSTERING = GraphDefaults(perplexity=7.0)
SPREADING = GraphDefaults(perplexity=5.0)
# Chosen with the rules for the number of clusters, on the tuning sets of benchmarks/accuracy.
COMMUNITIES = GraphDefaults(perplexity=15.0)
# This kernel takes unsquared distances, so its tail is long and its perplexity is its own.
OUTLIERS = GraphDefaults(
    4.5, neighbors_per_perplexity=10, kind=exponential, inherits_perplexity=False
)
