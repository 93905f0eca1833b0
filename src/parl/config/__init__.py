"""Every setting, the recipes, and the context that a command runs in."""
