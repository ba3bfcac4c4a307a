"""LLaVA's conversations, each about one image or none."""

from collections.abc import Iterator
from itertools import zip_longest

from cings.data.examples import IMAGE_TOKEN, Example, Turn
from cings.data.readers.native import image_of
from cings.data.readers.reader import Reader
from cings.data.records.record import Record

_SPEAKERS = (("human", "user"), ("gpt", "assistant"))


class LlavaReader(Reader):
    columns = ("id", "image", "conversations")
    ids_may_repeat = True  # They are image numbers.

    @classmethod
    def recognises(cls, record: Record) -> bool:
        return record.has("conversations")

    def read(self, record: Record) -> Iterator[Example]:
        image = image_of(record)
        if image and not self.takes_images:
            raise record.error("the row has an image, which needs one of the vlm_ configs")
        system, texts = _conversation(record)
        _require_one_place(record, image, texts)
        texts[0] = texts[0].replace(IMAGE_TOKEN, "")
        pairs = zip_longest(texts[::2], texts[1::2], fillvalue="")
        turns = tuple(Turn(asked.strip(), (reply,)) for asked, reply in pairs)
        answers = (turns[-1].response,) if turns[-1].response else ()
        yield Example(record.id, turns, system, answers, origin=record.origin, image=image)


def _conversation(record: Record) -> tuple[str, list[str]]:
    messages = record.records("conversations")
    opens_with_system = bool(messages) and _speaker(messages[0]) == "system"
    system = messages.pop(0).text("value") if opens_with_system else ""
    for index, message in enumerate(messages):
        if _speaker(message) not in (expected := _SPEAKERS[index % 2]):
            raise message.error(
                f"expected a message from {expected[0]!r}, found {_speaker(message)!r}. "
                "human and gpt must alternate"
            )
    return system, [message.text("value") for message in messages] or [""]


def _speaker(message: Record) -> str:
    return message.text("from").strip().lower()


def _require_one_place(record: Record, image: str, texts: list[str]) -> None:
    places = sum(text.count(IMAGE_TOKEN) for text in texts)
    if places != bool(image):
        images = "one image" if image else "no image"
        raise record.error(f"the row has {images}, but {places} {IMAGE_TOKEN} in its text")
    if image and IMAGE_TOKEN not in texts[0]:
        raise record.error(f"{IMAGE_TOKEN} must stand in the first message")
