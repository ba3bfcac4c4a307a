fit:
  seed_everything: 2
  trainer: {precision: auto, cpu_offload: false, hybrid_sharding: false, limit_train_batches: null,
    limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, accelerator: auto,
    strategy: auto, devices: auto, num_nodes: 1, logger: null, callbacks: null, fast_dev_run: false,
    max_epochs: null, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, overfit_batches: 0.0,
    val_check_interval: null, check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: 1,
    enable_checkpointing: null, enable_progress_bar: null, enable_model_summary: false, accumulate_grad_batches: 1,
    gradient_clip_val: null, gradient_clip_algorithm: null, deterministic: null, benchmark: null,
    inference_mode: true, use_distributed_sampler: true, profiler: null, detect_anomaly: false,
    barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0,
    default_root_dir: null, enable_autolog_hparams: true, model_registry: null, device_memory_gb: null}
  model: {pretrained: null, learning_rate: 2.0e-05, weight_decay: 0.0, schedule: epoch_decay,
    epoch_decay: 0.85, warmup_ratio: 0.0, lora_rank: 0, lora_alpha: 32, lora_dropout: 0.05,
    lora_targets: null, activation_checkpointing: null, packed: true, export_dtype: float32,
    decoder: greedy, max_new_tokens: 300, trust_remote_code: false, allow_pickle: false, decoder_options: null,
    no_context_adapter: null, probe_attention: false, compile: null}
  data: {path: null, format: auto, subset: null, split: null, columns: null, limit: null, selfrag_filter: relevant,
    objective: cings, supervise_markers: false, context_side: null, context_marker: null, answer_marker: null,
    system: null, chat_template: null, max_length: 4096, global_batch_size: 128, micro_batch_tokens: null,
    validation_size: 0, context: gold, name: null, eval_batch_size: null, cache_dir: null, top_k: 20,
    benchmarks: null, folder: data, paths: null, knowledge_source: null, trivia_questions: null,
    kilt_gold: longest, sample: null, download: true}
  model_class: lightning_modules.TextModule
  data_class: datamodules.TextDataModule
  checkpoints: {every_minutes: 30, every_steps: null, keep: 2}
  scoring:
    reader: deepset/roberta-base-squad2
    spacy_model: en_core_web_lg
    metrics: []
  judge: {model: null, base_url: null, key_variable: OPENAI_API_KEY, dry_run: false, rubric: null,
    concurrency: 8, retries: 5, attempts: 3, timeout: 120.0, temperature: 0.0, max_tokens: 2048,
    cache_dir: null}
  ckpt_path: null
  overwrite: false
fit --model_class lightning_modules.AttentionProbeModule --data_class datamodules.VlmDataModule:
  seed_everything: 2
  trainer: {precision: auto, cpu_offload: false, hybrid_sharding: false, limit_train_batches: null,
    limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, accelerator: auto,
    strategy: auto, devices: auto, num_nodes: 1, logger: null, callbacks: null, fast_dev_run: false,
    max_epochs: null, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, overfit_batches: 0.0,
    val_check_interval: null, check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: 1,
    enable_checkpointing: null, enable_progress_bar: null, enable_model_summary: false, accumulate_grad_batches: 1,
    gradient_clip_val: null, gradient_clip_algorithm: null, deterministic: null, benchmark: null,
    inference_mode: true, use_distributed_sampler: true, profiler: null, detect_anomaly: false,
    barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0,
    default_root_dir: null, enable_autolog_hparams: true, model_registry: null, device_memory_gb: null}
  model: {pretrained: null, layers: null, heads: null, sink_tokens: 1, maps: 4, causal: true,
    learning_rate: 2.0e-05, weight_decay: 0.0, schedule: epoch_decay, epoch_decay: 0.85, warmup_ratio: 0.0,
    lora_rank: 0, lora_alpha: 32, lora_dropout: 0.05, lora_targets: null, activation_checkpointing: null,
    packed: true, export_dtype: float32, decoder: greedy, max_new_tokens: 300, trust_remote_code: false,
    allow_pickle: false, decoder_options: null, no_context_adapter: null, probe_attention: false,
    compile: null}
  data: {path: null, images: null, captions: null, verify_images: true, shuffle_images: false,
    skip_missing_images: false, format: auto, subset: null, split: null, columns: null, limit: null,
    selfrag_filter: relevant, objective: cings, supervise_markers: false, context_side: null,
    context_marker: null, answer_marker: null, system: null, chat_template: null, max_length: 4096,
    global_batch_size: 128, micro_batch_tokens: null, validation_size: 0, context: gold, name: null,
    eval_batch_size: null, cache_dir: null, top_k: 20, benchmarks: null, folder: data, paths: null,
    knowledge_source: null, trivia_questions: null, kilt_gold: longest, opening_token: null,
    sample: null, download: true}
  model_class: lightning_modules.AttentionProbeModule
  data_class: datamodules.VlmDataModule
  checkpoints: {every_minutes: 30, every_steps: null, keep: 2}
  scoring:
    reader: deepset/roberta-base-squad2
    spacy_model: en_core_web_lg
    metrics: []
  judge: {model: null, base_url: null, key_variable: OPENAI_API_KEY, dry_run: false, rubric: null,
    concurrency: 8, retries: 5, attempts: 3, timeout: 120.0, temperature: 0.0, max_tokens: 2048,
    cache_dir: null}
  ckpt_path: null
  overwrite: false
fit --model_class lightning_modules.PreferenceModule --data_class datamodules.PreferenceDataModule:
  seed_everything: 2
  trainer: {precision: auto, cpu_offload: false, hybrid_sharding: false, limit_train_batches: null,
    limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, accelerator: auto,
    strategy: auto, devices: auto, num_nodes: 1, logger: null, callbacks: null, fast_dev_run: false,
    max_epochs: null, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, overfit_batches: 0.0,
    val_check_interval: null, check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: 1,
    enable_checkpointing: null, enable_progress_bar: null, enable_model_summary: false, accumulate_grad_batches: 1,
    gradient_clip_val: null, gradient_clip_algorithm: null, deterministic: null, benchmark: null,
    inference_mode: true, use_distributed_sampler: true, profiler: null, detect_anomaly: false,
    barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0,
    default_root_dir: null, enable_autolog_hparams: true, model_registry: null, device_memory_gb: null}
  model: {pretrained: null, beta: 0.1, optimizer: rmsprop, learning_rate: 2.0e-05, weight_decay: 0.0,
    schedule: epoch_decay, epoch_decay: 0.85, warmup_ratio: 0.0, lora_rank: 0, lora_alpha: 32,
    lora_dropout: 0.05, lora_targets: null, activation_checkpointing: null, packed: true, export_dtype: float32,
    decoder: greedy, max_new_tokens: 300, trust_remote_code: false, allow_pickle: false, decoder_options: null,
    no_context_adapter: null, probe_attention: false, compile: null}
  data: {path: null, objective: standard, format: auto, subset: null, split: null, columns: null,
    limit: null, selfrag_filter: relevant, supervise_markers: false, context_side: null, context_marker: null,
    answer_marker: null, system: null, chat_template: null, max_length: 4096, global_batch_size: 128,
    micro_batch_tokens: null, validation_size: 0, context: gold, name: null, eval_batch_size: null,
    cache_dir: null, top_k: 20, benchmarks: null, folder: data, paths: null, knowledge_source: null,
    trivia_questions: null, kilt_gold: longest, sample: null, download: true}
  model_class: lightning_modules.PreferenceModule
  data_class: datamodules.PreferenceDataModule
  checkpoints: {every_minutes: 30, every_steps: null, keep: 2}
  scoring:
    reader: deepset/roberta-base-squad2
    spacy_model: en_core_web_lg
    metrics: []
  judge: {model: null, base_url: null, key_variable: OPENAI_API_KEY, dry_run: false, rubric: null,
    concurrency: 8, retries: 5, attempts: 3, timeout: 120.0, temperature: 0.0, max_tokens: 2048,
    cache_dir: null}
  ckpt_path: null
  overwrite: false
fit --model_class lightning_modules.VlmModule --data_class datamodules.VlmDataModule:
  seed_everything: 2
  trainer: {precision: auto, cpu_offload: false, hybrid_sharding: false, limit_train_batches: null,
    limit_val_batches: null, limit_test_batches: null, limit_predict_batches: null, accelerator: auto,
    strategy: auto, devices: auto, num_nodes: 1, logger: null, callbacks: null, fast_dev_run: false,
    max_epochs: null, min_epochs: null, max_steps: -1, min_steps: null, max_time: null, overfit_batches: 0.0,
    val_check_interval: null, check_val_every_n_epoch: 1, num_sanity_val_steps: 0, log_every_n_steps: 1,
    enable_checkpointing: null, enable_progress_bar: null, enable_model_summary: false, accumulate_grad_batches: 1,
    gradient_clip_val: null, gradient_clip_algorithm: null, deterministic: null, benchmark: null,
    inference_mode: true, use_distributed_sampler: true, profiler: null, detect_anomaly: false,
    barebones: false, plugins: null, sync_batchnorm: false, reload_dataloaders_every_n_epochs: 0,
    default_root_dir: null, enable_autolog_hparams: true, model_registry: null, device_memory_gb: null}
  model: {pretrained: null, freeze_language_model: false, vision_tower: null, vision_weights: null,
    projector: null, image_size: null, image_fit: null, random_projector: false, feature_cache: null,
    learning_rate: 2.0e-05, weight_decay: 0.0, schedule: epoch_decay, epoch_decay: 0.85, warmup_ratio: 0.0,
    lora_rank: 0, lora_alpha: 32, lora_dropout: 0.05, lora_targets: null, activation_checkpointing: null,
    packed: true, export_dtype: float32, decoder: greedy, max_new_tokens: 300, trust_remote_code: false,
    allow_pickle: false, decoder_options: null, no_context_adapter: null, probe_attention: false,
    compile: null}
  data: {path: null, images: null, captions: null, verify_images: true, shuffle_images: false,
    skip_missing_images: false, format: auto, subset: null, split: null, columns: null, limit: null,
    selfrag_filter: relevant, objective: cings, supervise_markers: false, context_side: null,
    context_marker: null, answer_marker: null, system: null, chat_template: null, max_length: 4096,
    global_batch_size: 128, micro_batch_tokens: null, validation_size: 0, context: gold, name: null,
    eval_batch_size: null, cache_dir: null, top_k: 20, benchmarks: null, folder: data, paths: null,
    knowledge_source: null, trivia_questions: null, kilt_gold: longest, opening_token: null,
    sample: null, download: true}
  model_class: lightning_modules.VlmModule
  data_class: datamodules.VlmDataModule
  checkpoints: {every_minutes: 30, every_steps: null, keep: 2}
  scoring:
    reader: deepset/roberta-base-squad2
    spacy_model: en_core_web_lg
    metrics: []
  judge: {model: null, base_url: null, key_variable: OPENAI_API_KEY, dry_run: false, rubric: null,
    concurrency: 8, retries: 5, attempts: 3, timeout: 120.0, temperature: 0.0, max_tokens: 2048,
    cache_dir: null}
  ckpt_path: null
  overwrite: false
