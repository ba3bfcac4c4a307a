"""A prompt that holds the passages as well as the question: ours, or the user's own template."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import yaml

from cings.data.examples import PROMPTED_REFUSAL, Passage
from cings.data.records.files import opened
from cings.errors import CingsError
from cings.layout.roles import Role, Span
from cings.runtime.yaml_keys import require_distinct_keys

logger = logging.getLogger("cings")

_MAX_CHARACTERS = 200_000
# With one brace as in LangChain and LlamaIndex, or two as in Jinja and Mustache.
_SLOT = re.compile(r"(\{\{ *[A-Za-z_]+ *\}\}|\{ *[A-Za-z_]+ *\})")
_CONTEXT = ("context", "context_str", "documents", "passages")
_QUESTION = ("question", "query", "query_str", "input")
_OF_A_PASSAGE = ("number", "title", "text", "id")

Part = tuple[str, str]  # the name of a slot or nothing, and the text as it was written


@dataclass(frozen=True)
class RagPrompt:
    """`user` and `system` have slots for the context and the question, and `passage` has those
    of one passage. What fills a slot is never read as a template.
    """

    user: str
    system: str = ""
    passage: str = "[{number}] {text}"
    separator: str = "\n\n"

    @classmethod
    def named(cls, choice: str | Mapping[str, str]) -> "RagPrompt":
        """`rag`, a text file of the user's message, or the fields, in a YAML file or as such."""
        if choice == "rag":
            return ORDINARY
        where = choice if isinstance(choice, str) else "--data.prompt"
        given = _read(Path(choice).expanduser()) if isinstance(choice, str) else choice
        names = [one.name for one in fields(cls)]
        parts = {str(name).lower(): text for name, text in given.items()}
        is_text = all(isinstance(text, str) for text in parts.values())
        if not (is_text and "user" in parts and parts.keys() <= set(names)):
            raise CingsError(
                f"{where} should give a text for user, and perhaps for {', '.join(names[1:])}. "
                f"It has: {', '.join(parts)}. In YAML, quote a text that starts with a brace."
            )
        prompt = cls(**parts)
        prompt._check(where)
        return prompt

    @property
    def has_context_in_system(self) -> bool:
        return bool(_slots(self.system) & set(_CONTEXT))

    @property
    def passage_parts(self) -> list[Part]:
        """Without a slot of its own, the title opens the text, and the two are the `whole`."""
        has_title = "title" in _slots(self.passage)
        names = {name: name for name in _OF_A_PASSAGE} | ({} if has_title else {"text": "whole"})
        return [(names.get(name, ""), text) for name, text in _parts(self.passage)]

    def filled(self, template: str, question: str, passages: Sequence[Passage]) -> list[Span]:
        spans: list[Span] = []
        for slot, text in message_parts(template):
            if slot == "context":
                spans += self._context(passages)
            else:
                spans.append(
                    Span(question, Role.INSTRUCTION) if slot else Span(text, Role.TEMPLATE)
                )
        return spans

    def _context(self, passages: Sequence[Passage]) -> Iterator[Span]:
        for number, passage in enumerate(passages, start=1):
            if number > 1:
                yield Span(self.separator, Role.MARKER)
            texts = {"text": passage.text.strip(), "whole": str(passage)}
            labels = {"number": str(number), "title": passage.title.strip(), "id": passage.id}
            for slot, text in self.passage_parts:
                if slot in texts:
                    yield Span(texts[slot], Role.CONTEXT)
                elif label := labels.get(slot, text):
                    yield Span(label, Role.MARKER)

    def _check(self, where: str) -> None:
        if "{%" in self.user + self.system + self.passage:
            raise CingsError(
                f"{where} has Jinja's {{% %}}, which is not run. Put {{context}} in place of a "
                "loop. In a .yaml file, `passage` and `separator` say how that is written."
            )
        slots = _slots(self.user) | _slots(self.system)
        for names, found in (
            (_CONTEXT, slots),
            (_QUESTION, slots),
            (["text"], _slots(self.passage)),
        ):
            if not found & set(names):
                raise CingsError(f"{where} has no {{{names[0]}}}, so that would not be shown.")
        unknown = slots - {*_CONTEXT, *_QUESTION} | _slots(self.passage) - set(_OF_A_PASSAGE)
        for name in sorted(unknown):
            logger.warning("%s: {%s} is no slot of ours, and is sent as it stands.", where, name)


ORDINARY = RagPrompt(
    "Answer the question from the passages below. If they do not contain the answer, say "
    f'"{PROMPTED_REFUSAL}"\n\n{{context}}\n\nQuestion: {{question}}'
)


def message_parts(template: str) -> list[Part]:
    """Its slots are `context` and `question`, by whatever name they were written."""
    names = dict.fromkeys(_CONTEXT, "context") | dict.fromkeys(_QUESTION, "question")
    return [(names.get(name, ""), text) for name, text in _parts(template.strip())]


def _parts(template: str) -> list[Part]:
    pieces = enumerate(_SLOT.split(template))
    return [(text.strip("{ }").lower() if n % 2 else "", text) for n, text in pieces if text]


def _slots(template: str) -> set[str]:
    return {name for name, _ in _parts(template) if name}


def _read(path: Path) -> Mapping[str, str]:
    if not path.is_file():
        raise CingsError(f"--data.prompt is rag, auto or a file, and there is no file {path}.")
    with opened(path) as file:
        text = file.read(_MAX_CHARACTERS + 1)
    if len(text) > _MAX_CHARACTERS:
        raise CingsError(f"{path}: a prompt may have at most {_MAX_CHARACTERS:,} characters.")
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return {"user": text.strip()}
    try:
        require_distinct_keys(text)
        content = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise CingsError(f"{path} cannot be read: {cause}") from error
    return content if isinstance(content, dict) else {}
