"""Model-written questions, and a reward for the reply's length alone: the plainest test of GRPO."""

from parl.tasks.family import Task

_CHARACTERS = 50  # with 20, an empty reply does so well that RL settles on it
_FRAMES = (
    "What is {}?",
    "Explain {} to a child.",
    "Why does {} matter?",
    "Tell me something surprising about {}.",
    "Where should I start if I want to learn about {}?",
)
_TOPICS = """gravity, inflation, photosynthesis, jazz, the Roman Empire, machine learning, sleep,
    democracy, plate tectonics, chess, recycling, the immune system, poetry, electricity, baking,
    evolution, insurance, the Moon, encryption, migration, rainfall, friendship, geometry, opera,
    fermentation, the printing press, gardening, cartography, meditation, sailing"""


def questions() -> list[dict[str, str]]:
    topics = [topic.strip() for topic in _TOPICS.split(",")]
    return [{"question": frame.format(topic)} for topic in topics for frame in _FRAMES]


def score(task: Task | None, response: str) -> float:
    """0 at 50 characters, and a point less for each one more or fewer."""
    return -abs(len(response.strip()) - _CHARACTERS)
