"""LLaVA-1.5's instructions, with which the published scores were made."""

IN_SHORT = "Answer the question using a single word or phrase."
BY_LETTER = "Answer with the option's letter from the given choices directly."
