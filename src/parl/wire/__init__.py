"""OpenAI's chat completions and Responses, as a server reads and writes them."""
