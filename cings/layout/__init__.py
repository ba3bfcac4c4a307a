"""How an Example becomes token ids, each with a role. Internal."""
