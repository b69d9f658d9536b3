"""How good the default answers are, beside the peers, on data that nothing was tuned on."""
