"""Refusals in many wordings, and answers that only sound like one."""

import gzip
import json

import pytest

from cings.scoring.refusals import is_refusal
from files import public_data


@pytest.mark.parametrize(
    "reply",
    [
        "The requested information is not available in the retrieved data. Please try another.",
        "The answer you are looking for is not found in the knowledge base!",
        "Sorry, I am unable to assist you with this request.",
        "No information is available about its cost.",
        "Ich weiß es nicht.",
        "No answer.",
        "I don\N{RIGHT SINGLE QUOTATION MARK}t know.",
        "No idea, sorry",
        "I'm not sure.",
        "The context does not answer this question.",
        "Unable to answer based on given passages.",
        "I'm sorry, but I couldn't find an answer in the search results.",
        "I apologize, but the provided documents don't mention who built it.",
        "Unfortunately, there is no information about its height in the provided context.",
        "Based on the passages, I cannot determine who won. Let me know if you have more.",
        "That is not mentioned in the text.",
        "None of the passages say when it opened. They are about Paris.",
        "The answer cannot be determined from the given information.",
        "I don't have enough information to answer that.",
        "The answer to your question is:\n\nUnable to answer based on given passages.",
        "I'm sorry, but as a text-based AI, I don't have the ability to look that up.",
        "Good question! Sadly the article doesn't say.",
        "Passage 1 is about tides, and passage 2 about cod. Therefore, I am unable to answer.",
    ],
)
def test_refusals(reply):
    assert is_refusal(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "No information is stored on the device.",
        "No information is provided to advertisers.",
        "The passages do not mention the cost. It cost $4 million.",
        "I don't know. I think it was Ana.",
        "No.",
        "Ana",
        "Unknown Pleasures",
        "I Don't Know Why was written by Jesse Harris, who lived in New York.",
        "They were unable to find the source of the Nile.",
        "The treaty does not mention Poland.",
        "It opened in 1901. The passage does not say who built it.",
        "The passage does not say so outright, but it opened in 1901.",
        "I'm not sure. However, passage 2 suggests that Ana built it.",
        "Rinse the rice. Boil it for ten minutes with a pinch of salt. Drain it well, and let it "
        "stand under a cloth for another five. Therefore, unable to answer based on the passages.",
        "Ana built it, but the context does not say when.",
    ],
)
def test_answers(reply):
    assert not is_refusal(reply)


def test_a_users_phrase_counts_as_whole_words_in_any_language():
    assert is_refusal("Dazu habe ich KEINE Angaben.", ["keine Angaben"])
    assert not is_refusal("Nadal won.", ["nada"])


def test_peoples_answers_are_hardly_ever_taken_for_refusals():
    def rows(name):
        return map(json.loads, gzip.open(public_data(name, "grounding")))

    long = [
        one["answer"] for row in rows("clapnq/dev_answerable.jsonl.gz") for one in row["output"]
    ]
    short = [answer for row in rows("squad2/dev.jsonl.gz") for answer in row["answers"][:1]]
    answers = [one for one in (*long, *short) if any(map(str.isalnum, one))]
    assert len(answers) > 6000 and sum(map(is_refusal, answers)) <= 3
