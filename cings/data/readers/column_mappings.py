"""Other tools' rows, each told by its columns, and mapped onto the native ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cings.data.fields import answers_in, passages_in
from cings.data.readers.native import ANSWERS, CONTEXT, MESSAGES, QUESTION, RESPONSE
from cings.data.records.cells import spelled_value
from cings.data.records.record import ABSENT, Record, pulled

_GROUPS = ((*QUESTION, *MESSAGES), CONTEXT, RESPONSE, (*ANSWERS, "answerable"))


@dataclass(frozen=True)
class ColumnMapping:
    """`columns` gives the tool's names for each of ours, and `derived` works out the others.

    A row has this shape if it has one name of each of the `marks`, and none of `unless`.
    `replies` hold what a system said, which is never taken for gold.
    """

    marks: tuple[str, ...]
    columns: Mapping[str, str] = field(default_factory=dict)
    derived: Mapping[str, Callable[[Record], Any]] = field(default_factory=dict)
    replies: str = ""
    unless: str = ""

    @property
    def names(self) -> list[str]:
        """Those by which a table's header is found."""
        paths = " ".join([*self.marks, *self.columns.values()]).split()
        return [path.partition(".")[0] for path in paths]

    def recognises(self, record: Record) -> bool:
        return all(_found(record, mark) for mark in self.marks) and not _found(record, self.unless)

    def reply_column(self, record: Record) -> str:
        return _found(record, self.replies)

    def applied(self, record: Record, chosen: Mapping[str, str], need_answers: bool) -> Record:
        """Renames a row's columns to ours. The user's `chosen` columns win over the mapping's."""
        named = {name for name in chosen if chosen[name]}
        ruled_out = {name for group in _GROUPS if named.intersection(group) for name in group}
        ruled_out |= {*chosen, *(RESPONSE if named.intersection(ANSWERS) else ())}
        found = {
            ours: _found(record, theirs, skipping=set(chosen) - named) or theirs.split()[0]
            for ours, theirs in self.columns.items()
            if ours not in ruled_out
        }
        if self.columns.get("question") == "input":  # It is no Alpaca input to another question.
            found["input"] = ""
        renamed = record.renamed(found | dict(chosen))
        reply = self.reply_column(record)
        has_gold = renamed.has("answers") or named.intersection([*ANSWERS, *RESPONSE])
        if need_answers and reply and not has_gold:
            raise record.error(
                f"{reply!r} usually holds a system's reply, and there is no gold answer beside it. "
                f"If it is gold, say so with --data.columns '{{answer: {reply}}}'"
            )
        wanted = (ours for ours in self.derived if ours not in ruled_out)
        return renamed.with_chosen(**{ours: self.derived[ours](renamed) for ours in wanted})


def _found(record: Record, paths: str, skipping: set[str] | None = None) -> str:
    present = (path for path in paths.split() if pulled(record.fields, path)[0] is not ABSENT)
    return next((path for path in present if path not in (skipping or ())), "")


def _split_at_bars(name: str) -> Callable[[Record], Any]:
    """DeepEval joins a row's passages with | when it writes CSV or JSON Lines."""

    def passages(record: Record) -> Any:
        value = record.take(name)[1]
        value = spelled_value(value) if isinstance(value, str) else value
        if isinstance(value, str) and "|" in value:
            record.notes.append("its context is split into passages at each |, as DeepEval does")
            return value.split("|")
        return value

    return passages


def _hotpot_passages(record: Record) -> list[dict[str, Any]]:
    """A fact is a title and a sentence's number. Its whole passage counts as gold."""
    facts = (one for one in record.items("supporting_facts")[1] if isinstance(one, dict | list))
    titles = [one.get("title") if isinstance(one, dict) else next(iter(one), "") for one in facts]
    passages = passages_in(record, "context")
    if not {one.title for one in passages}.issuperset(map(str, titles)):
        record.notes.append("a supporting fact's passage is not in the row")
    return [{**one.as_json(), "isgold": one.title in titles} for one in passages]


def _raft_passages(record: Record) -> list[dict[str, Any]]:
    """RAFT's passages, without their titles, which are all one placeholder."""
    oracle = record.optional_text("oracle_context").strip()
    texts = [text for one in record.records("context") for text in one.texts("sentences")]
    if oracle and oracle not in texts:
        record.notes.append("the oracle is left out, as it is not among the row's documents")
    return [{"text": text, "gold": text == oracle} for text in texts]


def _raft_answers(record: Record) -> list[str]:
    said = str(record.peek("response")[1] or "").rpartition("<ANSWER>")[2]
    return [*answers_in(record, "answer"), said.strip().removeprefix(":").removesuffix("</ANSWER>")]


def _marco_answers(record: Record) -> list[str] | None:
    """An empty list says that there is no answer. Its test rows have one for an unknown answer."""
    answers = [one for one in answers_in(record, "answers") if one != "No Answer Present."]
    return answers if record.peek_items("answers")[1] else None


def _with_choices(record: Record) -> str:
    """The gold is an option's text, so the options need no letters."""
    name, choices = record.items("choices")
    texts = (
        record.child(name, one, n).text("text") if isinstance(one, dict) else one
        for n, one in enumerate(choices)
    )
    return "\n".join([record.text("question").strip(), *(f"- {text}" for text in texts)])


def _bedrock_messages(record: Record) -> list[dict[str, Any]]:
    def texts(turn: Record, name: str) -> list[str]:
        parts = (part for one in turn.optional_records(name) for part in one.records("content"))
        return [part.text("text") for part in parts]

    messages: list[dict[str, Any]] = []
    for turn in record.records("conversationturns"):
        reply = [{"type": "context", "text": text} for text in texts(turn, "referencecontexts")]
        reply += [{"text": text} for text in texts(turn, "referenceresponses")]
        messages.append({"role": "user", "content": "\n".join(texts(turn, "prompt"))})
        messages.append({"role": "assistant", "content": reply})
    return messages


_ASKS = "instruction question query prompt messages"
_LOGGED_REQUEST = "messages request.messages body.messages"
_LOGGED_REPLY = "choices.message response.choices.message response.body.choices.message"

# `auto` takes the first that fits a source's first row. Names with spaces between are alternatives.
COLUMN_MAPPINGS = {
    "ragas": ColumnMapping(
        ("user_input",),
        {
            "question": "user_input",
            "context": "reference_contexts",
            "ctxs": "retrieved_contexts",
            "answers": "reference",
        },
        replies="response",
        unless=_ASKS,
    ),
    "ragas_v1": ColumnMapping(
        ("question", "contexts", "ground_truth ground_truths"),
        {"answers": "ground_truth ground_truths"},
        replies="answer",
    ),
    "deepeval": ColumnMapping(
        ("input", "expected_output actual_output retrieval_context"),
        {"question": "input", "ctxs": "retrieval_context", "answers": "expected_output"},
        {"context": _split_at_bars("context"), "ctxs": _split_at_bars("ctxs")},
        replies="actual_output",
        unless=_ASKS,
    ),
    "llamaindex": ColumnMapping(
        ("query", "reference_contexts"),
        {"context": "reference_contexts", "answers": "reference_answer"},
        replies="response",
    ),
    "langchain": ColumnMapping(
        ("input", "context.page_content"),
        {"question": "input", "answers": "ground_truth reference"},
        replies="answer",
        unless=_ASKS,
    ),
    "langchain_qa": ColumnMapping(
        ("query", "result", "source_documents"), {"answers": "answer"}, replies="result"
    ),
    "langchain_chat": ColumnMapping(
        ("question", "chat_history", "source_documents"),
        {"answers": "ground_truth reference"},
        replies="answer",
    ),
    "raft": ColumnMapping(
        ("oracle_context", "context.sentences"),
        {"question": "question", "response": "cot_answer"},
        {"context": _raft_passages, "answers": _raft_answers},
    ),
    "hotpotqa": ColumnMapping(
        ("supporting_facts", "context"), {"id": "_id id"}, {"ctxs": _hotpot_passages}, unless="ctxs"
    ),
    "msmarco": ColumnMapping(
        ("query", "passages.passage_text"),
        {"id": "query_id id", "ctxs": "passages"},
        {"answers": _marco_answers},
    ),
    "triviaqa": ColumnMapping(
        ("question", "answer.aliases", "question_id questionid"),
        {"id": "question_id questionid", "context": "entity_pages", "ctxs": "search_results"},
        unless="context ctxs",
    ),
    "clapnq": ColumnMapping(
        ("input", "passages", "output.selected_sentences"),
        {"question": "input"},
        {"answers": lambda record: list(answers_in(record, "output"))},
    ),
    "faitheval": ColumnMapping(
        ("question", "context", "choices", "answerkey", "answer"),
        derived={"question": _with_choices},
    ),
    "bedrock": ColumnMapping(("conversationturns",), derived={"messages": _bedrock_messages}),
    "bedrock_eval": ColumnMapping(
        ("prompt", "referenceresponse"), {"answers": "referenceresponse"}
    ),
    "openai_log": ColumnMapping(
        (_LOGGED_REQUEST, _LOGGED_REPLY), {"prompt": _LOGGED_REQUEST, "completion": _LOGGED_REPLY}
    ),
    "openai_dpo": ColumnMapping(
        ("input.messages", "preferred_output"),
        {
            "prompt": "input.messages",
            "chosen": "preferred_output",
            "rejected": "non_preferred_output",
        },
    ),
}
