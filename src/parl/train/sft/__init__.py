"""The warm start: supervised fine-tuning on demonstrations."""
