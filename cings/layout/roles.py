"""Every token has a role. An objective is which spans are present and which roles carry loss."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

ObjectiveName = Literal["standard", "cings", "context_supervised", "self_rag"]


class Role(IntEnum):
    """A token that straddles two spans takes the higher role."""

    TEMPLATE = 0
    MARKER = 1
    INSTRUCTION = 2
    CONTEXT = 3
    IMAGE = 4
    RESPONSE = 5

    @property
    def label(self) -> str:
        return self.name.lower()


class Span(NamedTuple):
    """Text with one role. Only template-made text (`control`) may hold special tokens."""

    text: str
    role: Role
    control: bool = False


class Message(NamedTuple):
    speaker: str
    content: list[Span]
    trained: bool = True


class Tokens(NamedTuple):
    ids: NDArray[np.int32]
    roles: NDArray[np.uint8]
    removed: int = 0  # context tokens cut to meet the length limit


@dataclass(frozen=True)
class Objective:
    name: ObjectiveName = "cings"
    supervise_markers: bool = False
    extra_roles: tuple[Role, ...] = ()  # those that a loss adds

    @property
    def shows_context(self) -> bool:
        return self.name != "standard"

    @property
    def supervised_roles(self) -> list[Role]:
        carries_loss = {
            Role.RESPONSE: True,
            Role.CONTEXT: self.name == "context_supervised",
            Role.MARKER: self.supervise_markers or self.name == "self_rag",
        }
        return [role for role in Role if carries_loss.get(role) or role in self.extra_roles]

    def loss_mask(self, roles: NDArray[np.uint8]) -> NDArray[np.bool_]:
        return np.isin(roles, self.supervised_roles)


# The parts of a prompt among which the attention probe divides.
SEGMENTS = ("context", "response", "other", "sink")
CONTEXT, RESPONSE, OTHER, SINK = range(len(SEGMENTS))
