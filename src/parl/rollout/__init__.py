"""From settings to scored episodes, for training, evaluation, asking and serving."""
