"""How good the default answers are, beside those of the peers, on data that nothing was tuned on."""
