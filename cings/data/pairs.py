"""Rows as preference pairs: a response, and a rejected one to the very same prompt."""

from dataclasses import replace

from cings.data.examples import Dropped, Example


def as_pair(example: Example) -> Example | Dropped:
    """In a conflict row, the answer that the edited passage gives is the rejected one."""
    if example.original_answers and not example.rejected:
        true, false = example.original_answers, example.turns[-1].response
        example = replace(example, answers=true, original_answers=(), rejected=false)
        example = example.with_last_turn(reply=true[:1])  # The passage supports the false one.
    if not example.rejected:
        return Dropped(example.origin, "it has no 'rejected' response, nor 'original_answers'")
    if example.rejected == example.turns[-1].response:
        return Dropped(example.origin, "its two responses are the same")
    return example.with_passages(example.turns[-1].passages)  # all of them before the response


def with_rejected_response(example: Example) -> Example:
    return example.with_last_turn(reply=(*example.turns[-1].passages, example.rejected))
