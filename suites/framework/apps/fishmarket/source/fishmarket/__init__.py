"""The lots at a fish market's morning auction."""
