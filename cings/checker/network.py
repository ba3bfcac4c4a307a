"""A checker's files: a token classifier, or an adapter that makes one of an encoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import metadata_load
from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

from cings.checker.windows import Windows, lettucedetect_prompt, own_prompt
from cings.errors import CingsError
from cings.models.lora import import_peft
from cings.models.record import FILE_NAME
from cings.models.repository import Repository
from cings.runtime.storage import read_json
from cings.scoring.options import DEFAULT_CHECKER

# The longest rows that ours was trained on, and the default of LettuceDetect's package.
_OWN_WINDOW, _LETTUCEDETECT_WINDOW = 1536, 4096


@dataclass(frozen=True)
class CheckerSource:
    name: str
    allow_pickle: bool = False

    @cached_property
    def files(self) -> Repository:
        is_shipped = self.name == DEFAULT_CHECKER
        location = str(Path(__file__).with_name("default")) if is_shipped else self.name
        files = Repository(location, allow_pickle=self.allow_pickle)
        files.require_model()
        return files

    @cached_property
    def adapter(self) -> dict[str, Any] | None:
        path = self.files.find("adapter_config.json")
        return read_json(path) if path else None

    @cached_property
    def base(self) -> Repository:
        if not self.adapter:
            return self.files
        return Repository(self.adapter["base_model_name_or_path"], allow_pickle=self.allow_pickle)

    @cached_property
    def config(self) -> Any:
        self.base.require_model()
        with self.base.loading("configuration"):
            return AutoConfig.from_pretrained(self.base.location, trust_remote_code=False)

    @property
    def is_trained(self) -> bool:
        """Whether it has a head that gives each token two logits."""
        if self.adapter:
            return self.adapter.get("task_type") == "TOKEN_CLS"
        kinds = self.config.architectures or ()
        is_tagger = any(one.endswith("ForTokenClassification") for one in kinds)
        return is_tagger and self.config.num_labels == 2

    @cached_property
    def is_multilingual(self) -> bool:
        """Whether its model card names other languages than English."""
        card = self.files.find("README.md")
        languages = ((card and metadata_load(card)) or {}).get("language") or "en"
        return languages not in ("en", ["en"])

    def require_trained(self) -> None:
        if not self.is_trained:
            raise CingsError(
                f"{self.name} is no checker, which is a token classifier with two labels. Leave "
                "the option out, or train one from that model with configs/checker.yaml."
            )

    def windows(self, training: bool = False) -> Windows:
        """A classifier that cings did not train is taken to be in LettuceDetect's format."""
        with self.base.loading("tokenizer"):
            tokenizer = AutoTokenizer.from_pretrained(self.base.location, trust_remote_code=False)
        if training or self.files.find(FILE_NAME):
            return Windows.of(tokenizer, self.config, own_prompt, _OWN_WINDOW)
        return Windows.of(tokenizer, self.config, lettucedetect_prompt, _LETTUCEDETECT_WINDOW)

    def fetch_weights(self) -> None:
        self.base.fetch_weights()
        if self.adapter and not self.files.find("adapter_model.safetensors"):
            raise CingsError(f"{self.name} has no adapter_model.safetensors.")

    def load(self) -> Any:
        """In fp32 on the host, with its adapter apart. An encoder alone gets a random head."""
        self.fetch_weights()
        has_head = self.is_trained and not self.adapter
        with _quiet():
            network = self.base.load_weights(
                AutoModelForTokenClassification,
                lambda name: not has_head and name.startswith(("classifier.", "head.")),
                num_labels=2,
                ignore_mismatched_sizes=not has_head,
                dtype="float32",
            )
        if not self.adapter:
            return network
        with self.files.loading("adapter"):
            return import_peft().PeftModel.from_pretrained(
                network, self.files.location, is_trainable=True, torch_device="cpu"
            )


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers would draw a bar, and report the head that the adapter is about to replace."""
    logging = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
