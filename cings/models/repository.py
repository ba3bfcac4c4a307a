"""A folder or a Hub id that holds a model's files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError

from cings.errors import CingsError, abridged, first_line
from cings.runtime.storage import could_be_hub_id, read_json, weights_stamp

PICKLE_ADVICE = "Weights in pickle files (.bin) are loaded only with the allow_pickle option."


@dataclass(frozen=True)
class Repository:
    name: str
    trust_remote_code: bool = False
    allow_pickle: bool = False

    @property
    def location(self) -> str:
        """A name that means the same from any working directory."""
        folder = Path(self.name).expanduser()
        return str(folder.resolve()) if folder.is_dir() else self.name

    def find(self, file_name: str) -> Path | None:
        if Path(self.location).is_dir():
            path = Path(self.location) / file_name
            return path if path.is_file() else None
        if not could_be_hub_id(self.name):
            raise CingsError(f"There is no model folder {self.name}.")
        try:
            return Path(hf_hub_download(self.name, file_name))
        except EntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise CingsError(
                f"{self.name} is not a folder, and the Hub did not serve it: {first_line(error)} "
                "Check the name. A gated model needs HF_TOKEN in the environment."
            ) from error

    @property
    def fingerprint(self) -> str:
        """Changes when the weights are replaced. A Hub snapshot is named after its commit."""
        folder = self._config_file().parent
        if not Path(self.location).is_dir():
            return folder.name
        return weights_stamp(folder)

    def require_model(self) -> None:
        self._config_file()

    @contextmanager
    def loading(self, part: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, ImportError, SafetensorError) as error:
            cause = first_line(error)
            raise CingsError(f"Cannot load the {part} of {self.name}: {cause}") from error

    def fetch_weights(self) -> None:
        """Download what `load_weights` will read, if it is not here yet."""
        for name in ("model.safetensors", *["pytorch_model.bin"] * self.allow_pickle):
            if self.find(name):
                return
            if index := self.find(f"{name}.index.json"):
                for shard in sorted(set(read_json(index).get("weight_map", {}).values())):
                    self.find(shard)
                return
        lack = f"{self.name} has no model.safetensors, or it cannot be fetched."
        raise CingsError(lack if self.allow_pickle else f"{lack} {PICKLE_ADVICE}")

    def load_weights(
        self, model_class: Any, unused: Callable[[str], bool] = lambda name: False, **options: Any
    ) -> Any:
        """A transformers model. Only `unused` weights may be absent, which leaves them random."""
        with self.loading("weights"):
            self.fetch_weights()
            network, report = model_class.from_pretrained(
                self.location,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
                # On a GPU, `eval()` would swap in kernels from the Hub that may have no backward,
                # and Lightning does not call `train()` after validation to swap them out.
                use_kernels=False,
                **options,
            )
        if missing := sorted(name for name in report["missing_keys"] if not unused(name)):
            raise CingsError(f"{self.name} lacks weights that it needs: {abridged(missing)}.")
        return network

    def _config_file(self) -> Path:
        path = self.find("adapter_config.json") or self.find("config.json")
        if path:
            return path
        if (Path(self.location) / "export").is_dir():
            raise CingsError(f"{self.name} is a run folder. Its model is {self.name}/export.")
        if Path(self.location).is_dir():
            raise CingsError(f"{self.name} is not a model: it has no config.json.")
        raise CingsError(f"{self.name} is neither a folder nor a Hub model that can be reached.")
