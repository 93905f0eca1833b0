"""Generated requests with the plans that answer them, from model-written wordings."""

from parl.tasks.requests.drawing import Request, draw_request

__all__ = ["Request", "draw_request"]
