"""``lifelong-fair check``: whether a strategy keeps the contract."""
