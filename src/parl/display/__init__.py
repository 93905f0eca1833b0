"""What a terminal shows: progress, results and agents at work."""
