"""Our own format, a question with context and answers or a conversation, and LLaVA's kind of it."""

from collections.abc import Iterator
from dataclasses import replace

from cings.data.examples import IMAGE_TOKEN, REFUSAL, Dropped, Example, Passage, Turn
from cings.data.fields import RETRIEVED_COLUMNS, answers_in, disambiguations_in, own_passages
from cings.data.readers.chat import (
    HISTORY,
    ChatMessage,
    UnansweredCall,
    conversation,
    history_in,
    holds_messages,
    messages_in,
    system_text,
)
from cings.data.readers.reader import Reader
from cings.data.reasoning import split_reasoning
from cings.data.records.record import Record, is_filled

QUESTION = ("instruction", "question", "query", "prompt")
MESSAGES = ("messages", "conversations", "conversation")
CONTEXT = (
    *("context", "contexts", "passage", "passages"),
    *RETRIEVED_COLUMNS,
    *("documents", "source_documents"),
)
RESPONSE = ("response", "output", "completion", "chosen")
ANSWERS = ("answers", "answer")
_OTHERS = ("id", "system", "input", "original_answers", "image", "images", "rejected", "cue")
NAMES_FOR_GOLD = (
    *("ground_truth", "ground_truths", "reference", "reference_answer", "correct_answer"),
    *("expected_output", "expected_answer", "expected_response"),
    *("gold_answer", "gold_answers", "golden_answer", "golden_answers"),
)
_REPLACED = "a message gives way to the response or answer in a column of its own"
NAMING_COLUMNS = (
    "Name your columns with --data.columns '{question: NAME, context: NAME, answer: NAME}', "
    "or a benchmark's format as in --data.format pope."
)


class NativeReader(Reader):
    columns = (
        *(*QUESTION, *MESSAGES, *CONTEXT, *RESPONSE, *ANSWERS),
        *(*_OTHERS, *HISTORY, "answerable", "split_group"),
    )

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return True

    @staticmethod
    def has_question(record: Record) -> bool:
        return record.has(*QUESTION, *MESSAGES) or holds_messages(record, "chosen")

    def read(self, record: Record) -> Iterator[Example | Dropped]:
        if not self.has_question(record):
            raise record.missing(*QUESTION, "messages", advice=NAMING_COLUMNS)
        require_clear_gold(record)
        try:
            yield self._reason_to_drop(record) or self._example(record)
        except UnansweredCall:
            yield Dropped(record.origin, "a reply is a tool call with no result")

    def without_placeholder(self, record: Record, turns: list[Turn], images: int) -> str:
        """The first instruction. The layout places the images, so placeholders are not needed."""
        asked = turns[0].instruction
        for _ in range(images):
            asked = asked.strip().removeprefix(IMAGE_TOKEN).removesuffix(IMAGE_TOKEN)
        return asked

    def _reason_to_drop(self, record: Record) -> Dropped | None:
        label = str(record.fields.get("label")).lower() if record.has("completion") else ""
        if label in ("true", "false") and not record.flag("label") and self.need_answers:
            return Dropped(record.origin, "its label marks the completion as undesirable")
        if not self.need_answers or (weight := _number(record.fields.get("weight"))) is None:
            return None
        record.take("weight")
        if weight not in (0, 1):
            raise record.error(
                f"a row's weight can be 0 or 1, not {weight:g}. To count all rows alike, "
                "leave it out with --data.columns '{weight: \"\"}'"
            )
        return None if weight else Dropped(record.origin, "its weight is 0")

    def _example(self, record: Record) -> Example | Dropped:
        prompt, system = _prompt(record), system_text(record)
        messages = _continued(record, prompt, *RESPONSE) if _uses_response(record) else prompt
        if messages is not prompt and not _texts(prompt) <= _texts(messages):
            record.notes.append(_REPLACED)
        opening, turns = conversation(messages)
        if not turns:
            raise record.error("the conversation has no user message")
        if record.has(*QUESTION) and not record.has(*MESSAGES) and self.need_answers:
            self._require_answer_column(record, turns[-1])
        images = self.images_of(record, _image_parts(messages))
        asked = self.without_placeholder(record, turns, len(images))
        turns[0] = replace(turns[0], instruction=asked)

        passages = own_passages(record, *CONTEXT)
        answers = _as_written(answers_in(record, *ANSWERS), passages)
        answerable = _is_answerable(record, turns[-1])
        response = _given_response(record, turns[-1], answers, answerable)
        if response is not None:
            given = turns[-1].passages
            turns[-1] = Turn(turns[-1].instruction, (*given, response) if response else given)
        while self.need_answers and not turns[-1].trained:
            record.notes.append("turns after the last reply that carries loss are left out")
            if not (turns := turns[:-1]):
                return Dropped(record.origin, "every reply has weight 0")
            passages = ()
        last = turns[-1]
        turns[-1] = Turn(last.instruction, (*passages, *last.reply), _text_in(record, "cue"))
        if answerable and not answers and (said := split_reasoning(last.response)[1]):
            answers = (said,)
        return Example(
            record.id,
            tuple(turns),
            "\n\n".join(dict.fromkeys(filter(str.strip, (system, opening)))),
            answers,
            answers_in(record, "original_answers"),
            record.origin,
            next(iter(images), ""),
            _rejected(record, prompt, turns),
            disambiguations_in(record),
            answerable=answerable,
            split_group=record.optional_text("split_group").strip(),
            more_images=tuple(images[1:]),
        )

    def _require_answer_column(self, record: Record, last: Turn) -> None:
        # `retrieve` writes no answers for a question that has none.
        if not (last.response or record.has("ctxs", "answerable", "is_impossible")):
            record.require(*RESPONSE, *ANSWERS, advice=NAMING_COLUMNS)


def require_clear_gold(record: Record) -> None:
    """Evaluation tools keep a system's reply in `answer` or `response`, and the gold beside it."""
    if record.is_chosen(*ANSWERS, *RESPONSE):
        return
    name, gold = record.peek_items(*NAMES_FOR_GOLD)
    rival, said = record.peek_items("answer", *RESPONSE)
    if is_filled(gold) and is_filled(said) and gold != said:
        raise record.error(
            f"either {name!r} or {rival!r} could be the gold answer, and the other a system's "
            f"reply. Say which is gold, as in --data.columns '{{answer: {name}}}'"
        )


def instruction_of(record: Record) -> str:
    """The question, followed by the `input` that Alpaca-style rows keep apart from it."""
    name, question = record.peek(*QUESTION)[0], record.optional_text(*QUESTION).strip()
    is_anothers = name != "instruction" and record.has("instruction")
    extra = "" if is_anothers and not record.is_chosen("input") else record.optional_text("input")
    return f"{question}\n\n{extra.strip()}" if extra.strip() else question


def _prompt(record: Record) -> list[ChatMessage]:
    """The row's conversation, without what its response column adds."""
    name, listed = record.peek_items(*MESSAGES)
    is_text = record.has(*QUESTION) and not holds_messages(record, *MESSAGES)
    if listed and (record.is_chosen(name) or not (record.is_chosen(*QUESTION) or is_text)):
        return [*history_in(record), *messages_in(record, name)]
    if not holds_messages(record, *QUESTION):
        return [*history_in(record), ChatMessage(record, "user", [instruction_of(record)])]
    # As in TRL, only the completion that follows a prompt carries loss.
    messages = [*history_in(record), *messages_in(record, record.peek(*QUESTION)[0])]
    has_completion = record.has(*RESPONSE)
    return [replace(one, trained=False) for one in messages] if has_completion else messages


def _continued(record: Record, prompt: list[ChatMessage], *names: str) -> list[ChatMessage]:
    """A list of messages in that column follows the prompt or, if it repeats it, replaces it."""
    if not holds_messages(record, *names):
        return prompt
    messages = messages_in(record, record.peek(*names)[0])
    if messages[0].speaker != "assistant":
        return messages
    if prompt[-1].speaker == "assistant" and not prompt[-1].calls_tool:
        return [*prompt[:-1], *messages]
    return [*prompt, *messages]


def _texts(messages: list[ChatMessage]) -> set[str]:
    return {str(part).strip() for message in messages for part in message.parts} - {""}


def _uses_response(record: Record) -> bool:
    """Where only the answer is named, a response that happens to be there must not outrank it."""
    return record.is_chosen(*RESPONSE) or not record.is_chosen(*ANSWERS)


def _given_response(
    record: Record, last: Turn, answers: tuple[str, ...], answerable: bool
) -> str | None:
    """What takes the place of the conversation's last reply, or None if that stands."""
    is_text = _uses_response(record) and not holds_messages(record, *RESPONSE)
    is_named = record.is_chosen(*RESPONSE) if is_text else not _uses_response(record)
    if last.response and not is_named and (last.trained or not answers):
        return None
    if last.response:
        record.notes.append(_REPLACED)
    if is_text and (response := record.optional_text(*RESPONSE)).strip():
        holds_gold = any(one.casefold() in response.casefold() for one in answers)
        is_pair = record.peek("rejected")[1] is not None  # Its response is a model's on purpose.
        if answers and not (holds_gold or is_pair):
            record.notes.append(
                "the response, which is what is trained on, holds none of the answers. If it is "
                "a system's reply, train on the gold with --data.columns '{answer: NAME}'"
            )
        return response
    return next(iter(answers), "") if answerable else REFUSAL


def _rejected(record: Record, prompt: list[ChatMessage], turns: list[Turn]) -> str:
    if not holds_messages(record, "rejected"):
        return _text_in(record, "rejected").strip()
    rejected = conversation(_continued(record, prompt, "rejected"))[1]
    said = ([(one.question, one.response) for one in side[:-1]] for side in (rejected, turns))
    if next(said) != next(said) or not rejected or turns[-1].question not in rejected[-1].question:
        raise record.error("'chosen' and 'rejected' must differ in their last reply alone")
    return rejected[-1].response


def _is_answerable(record: Record, last: Turn) -> bool:
    if (stated := record.optional_flag("answerable")) is not None:
        return stated
    if (impossible := record.optional_flag("is_impossible")) is not None:
        return not impossible
    # SQuAD 2.0 says so with an empty list, where a blank only means that the answer is unknown.
    if record.fields.get("answers") in (None, "") or record.peek_items("answers")[1]:
        return True
    others = (*RESPONSE, "answer") if _uses_response(record) else ANSWERS
    return bool(last.response) or is_filled(record.peek(*others)[1])


def _as_written(answers: tuple[str, ...], passages: tuple[Passage, ...]) -> tuple[str, ...]:
    """A cell gives both 2 and 2.0. This puts first the spelling that the passages have."""
    is_pair = len(answers) == 2 and answers[1] == f"{answers[0]}.0"
    return answers[::-1] if is_pair and any(answers[1] in one.text for one in passages) else answers


def _image_parts(messages: list[ChatMessage]) -> list[Record]:
    replies = (n for n, message in enumerate(messages) if message.speaker == "assistant")
    if later := [one for one in messages[next(replies, len(messages)) :] if one.images]:
        raise later[0].source.error("an image must come before the first reply")
    return [part for message in messages for part in message.images]


def _text_in(record: Record, name: str) -> str:
    """The column's text, or nothing if another dataset keeps a list or an object there."""
    return "" if isinstance(record.fields.get(name), list | dict) else record.optional_text(name)


def _number(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if number == number else None


class LlavaReader(NativeReader):
    ids_may_repeat = True  # They are image numbers.

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("conversations")

    def without_placeholder(self, record: Record, turns: list[Turn], images: int) -> str:
        places = sum(f"{turn.instruction}{turn.response}".count(IMAGE_TOKEN) for turn in turns)
        is_left_out = not images and any(name.startswith("image") for name in record.unused())
        if places != images and not is_left_out:
            shown = {0: "no image", 1: "one image"}.get(images, f"{images} images")
            raise record.error(f"the row has {shown}, but {places} {IMAGE_TOKEN} in its text")
        if turns[0].instruction.count(IMAGE_TOKEN) < images:
            raise record.error(f"{IMAGE_TOKEN} must stand in the first message")
        return turns[0].instruction.replace(IMAGE_TOKEN, "").strip()
