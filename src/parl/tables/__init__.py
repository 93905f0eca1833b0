"""Tables from documents: an orchestrator plans, frozen workers read, and code assembles."""
