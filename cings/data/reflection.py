"""Self-RAG's vocabulary: the tokens with which a model asks for passages and judges its answer."""

RETRIEVE, DO_NOT_RETRIEVE = "[Retrieval]", "[No Retrieval]"
OPEN_PASSAGE, CLOSE_PASSAGE = "<paragraph>", "</paragraph>"
RELEVANT, FULLY_SUPPORTED = "[Relevant]", "[Fully supported]"
CONTRADICTORY = "[No support / Contradictory]"

# What each verdict is worth, when candidate answers are scored.
RELEVANCE = {"[Irrelevant]": 0.0, RELEVANT: 1.0}
UTILITY = {f"[Utility:{grade}]": (grade - 3) / 2 for grade in range(1, 6)}
SUPPORT = {FULLY_SUPPORTED: 1.0, "[Partially supported]": 0.5, CONTRADICTORY: 0.0}

# In the order of the released model's vocabulary.
TOKENS = (
    DO_NOT_RETRIEVE,
    RETRIEVE,
    "[Continue to Use Evidence]",
    *RELEVANCE,
    OPEN_PASSAGE,
    CLOSE_PASSAGE,
    *UTILITY,
    *SUPPORT,
)
