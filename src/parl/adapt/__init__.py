"""`parl adapt`: an orchestrator learns a collection's wording from a few filled rows."""
