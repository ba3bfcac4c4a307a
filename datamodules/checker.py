"""Answers with labels, for training a checker."""

from collections.abc import Iterable

from lightning.pytorch import LightningDataModule

from cings.batches.packing import PackedBatch, TrainingRow
from cings.batches.steps import USUAL_MICRO_BATCH_TOKENS, TrainingSteps, pack, training_steps
from cings.checker.labelled import read_labelled, training_rows
from cings.checker.windows import Windows
from cings.data.records.files import UTF_8, require_encoding
from cings.errors import CingsError, require_at_least


class CheckerDataModule(LightningDataModule):
    def __init__(
        self,
        path: str | None = None,
        columns: dict[str, str] | None = None,
        encoding: str = UTF_8,
        global_batch_size: int = 16,
        validation_size: int = 100,
    ) -> None:
        """Rows with a context, a response, and `spans` or `supported`.

        Args:
            path: A file, folder or Hub id.
            columns: Your names for those columns, as in {response: reply}.
            encoding: Of files that are not UTF-8.
            global_batch_size: The answers in one optimizer step.
            validation_size: Hold out about this many answers, and at most a tenth of them. Those
                to the same passages stay together.
        """
        super().__init__()
        if not path:
            raise CingsError("Name the rows with --data.path. `synthesize claims` makes some.")
        require_encoding(encoding)
        require_at_least(1, "--data.global_batch_size", global_batch_size)
        require_at_least(0, "--data.validation_size", validation_size)
        self.save_hyperparameters(logger=False)
        self._training: list[TrainingRow] = []
        self._held_out: list[TrainingRow] = []

    def read_rows(self, windows: Windows) -> None:
        path, columns, encoding = (self.hparams[one] for one in ("path", "columns", "encoding"))
        rows = training_rows(read_labelled(path, columns or {}, encoding), windows, path)
        wanted = min(self.hparams["validation_size"], len(rows) // 10)
        first_to_train = sorted(topic for topic, _ in rows)[wanted]
        self._training = [row for topic, row in rows if topic >= first_to_train]
        self._held_out = [row for topic, row in rows if topic < first_to_train]
        if len({bool(row.roles.any()) for row in self._training}) == 1:
            raise CingsError(f"{path} needs both supported and unsupported answers.")

    def train_dataloader(self) -> TrainingSteps:
        return training_steps(self._training, self.trainer, self.hparams["global_batch_size"])

    def val_dataloader(self) -> Iterable[PackedBatch]:
        """Every rank takes them all, so that sharded ones make the same passes."""
        batches = pack(self._held_out, USUAL_MICRO_BATCH_TOKENS, padded=True)
        return dict(enumerate(batches)).values()  # Lightning takes a list for several loaders.
