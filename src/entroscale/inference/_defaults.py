"""The graph that each method works best on."""

from entroscale.affinity import GraphDefaults, copies_of, exponential

# These three weigh the graph of the distinct rows, so `build_graph` need only find the copies.
# The perplexity of the first two was chosen on the digits and on Fashion-MNIST.
CLUSTERING = GraphDefaults(7.0, kind=copies_of)
SPREADING = GraphDefaults(5.0, kind=copies_of)
# Chosen with the rules for the number of clusters, on the tuning sets of benchmarks/accuracy.
COMMUNITIES = GraphDefaults(15.0, kind=copies_of)
# This kernel takes unsquared distances, so its tail is long and its perplexity is its own.
OUTLIERS = GraphDefaults(
    4.5, neighbors_per_perplexity=10, kind=exponential, inherits_perplexity=False
)
