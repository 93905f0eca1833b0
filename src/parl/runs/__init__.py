"""Settings, the run folder, metrics and atomic checkpoints."""
