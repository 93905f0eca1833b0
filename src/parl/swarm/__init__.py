"""The episode loop: tools, delegation, budgets and the call format. No torch."""
