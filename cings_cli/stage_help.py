"""What `--help` shows for a command that takes a config.

Every option parses under every such command, so that one config serves them all.
"""

from argparse import SUPPRESS, ArgumentParser

_COMMON = """config model.pretrained data.path data.columns trainer.default_root_dir ckpt_path
    overwrite model.learning_rate model.lora_rank data.global_batch_size trainer.max_epochs
    model.max_new_tokens model.endpoint data.limit"""
# The first part of a name stands for its whole section.
_OPTIMISING = """checkpoints model.learning_rate model.weight_decay model.schedule model.epoch_decay
    model.warmup_ratio model.lora_rank model.lora_alpha model.lora_dropout model.lora_targets
    model.activation_checkpointing model.export_dtype model.optimizer model.router_aux_loss_coef
    model.freeze_embeddings model.false_refusals model.freeze_language_model data.global_batch_size
    data.group_by trainer.max_epochs trainer.max_steps trainer.gradient_clip_val
    trainer.val_check_interval trainer.enable_checkpointing audit"""
_TRAINING_ROWS = """model.loss model.loss_options data.objective data.supervise_markers
    data.validation_size data.selfrag_filter"""
_VALIDATING = "model.probe_attention data.micro_batch_tokens"
_SERVERS = "endpoint model.endpoint model.no_context_adapter"
_DATASETS = "data.benchmarks data.paths data.name"
_SCORING = "scoring judge"
_RUNNING = """trainer ckpt_path overwrite model.decoder model.decoder_options model.compile
    model.packed model.share_prefixes model.quantization data.eval_batch_size"""
_HIDDEN = {
    "fit": (_SERVERS, _DATASETS, "judge scoring.reader scoring.spacy_model scoring.metrics"),
    "validate": (_OPTIMISING, _SERVERS, _DATASETS, "judge"),
    "test": (_OPTIMISING, _TRAINING_ROWS, _VALIDATING),
    "predict": (_OPTIMISING, _TRAINING_ROWS, _VALIDATING, _SCORING),
    "inspect": (_OPTIMISING, _VALIDATING, _SERVERS, _SCORING, _RUNNING),
    "download": (_OPTIMISING, _TRAINING_ROWS, _VALIDATING, _SERVERS, "judge", _RUNNING),
}
_OF_THE_TRAINER = """default_root_dir accelerator devices num_nodes strategy precision cpu_offload
    hybrid_sharding device_memory_gb max_epochs max_steps gradient_clip_val val_check_interval
    enable_checkpointing"""


def trim_help(parser: ArgumentParser, command: str) -> None:
    """Hides the options that do not bear on the command, and puts the common ones first."""
    hidden = set(" ".join(_HIDDEN[command]).split())
    for action in parser._actions:
        section, _, name = action.dest.partition(".")
        is_rare = section == "trainer" and name not in _OF_THE_TRAINER.split()
        is_whole_section = not name and section in ("model", "data", *hidden, "scoring", "judge")
        if hidden & {section, action.dest} or is_rare or is_whole_section:
            action.help = SUPPRESS

    order, common = _COMMON.split(), parser.add_argument_group("Common options")
    for group in parser._action_groups[:-1]:
        common._group_actions += [one for one in group._group_actions if one.dest in order]
        group._group_actions[:] = [one for one in group._group_actions if one.dest not in order]
    common._group_actions.sort(key=lambda action: order.index(action.dest))
    parser._action_groups.insert(0, parser._action_groups.pop())
    if "trainer" not in hidden:
        parser.epilog = "Any other option of Lightning's Trainer works as --trainer.NAME too."
