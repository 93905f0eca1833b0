"""Sampling on a server: chat endpoints, vLLM and SGLang."""
