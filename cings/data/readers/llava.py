"""ShareGPT's conversations, and LLaVA's, each of which is about some images or none."""

from cings.data.examples import IMAGE_TOKEN, Turn
from cings.data.readers.native import NativeReader
from cings.data.records.record import Record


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
