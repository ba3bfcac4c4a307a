- commands: [fit, validate, test, predict, download]
  required: --model.pretrained x
  flags: ['--checkpoints ''{}''', --checkpoints.every_minutes 30, --checkpoints.every_steps
      null, --checkpoints.keep 2, --ckpt_path null, --config empty.yaml, '--data ''{}''', --data.answer_marker
      null, --data.benchmarks null, '--data.benchmarks+ ''[]''', --data.cache_dir null, --data.chat_template
      null, --data.columns null, --data.context gold, --data.context_marker null, --data.context_side
      null, --data.download true, --data.eval_batch_size 32, --data.folder data, --data.format
      auto, --data.global_batch_size 128, --data.kilt_gold longest, --data.knowledge_source
      null, --data.limit null, --data.max_length 4096, --data.micro_batch_tokens 2048, --data.name
      null, --data.objective cings, --data.path null, --data.paths null, --data.sample null,
    --data.selfrag_filter relevant, --data.split null, --data.subset null, --data.supervise_markers
      false, --data.system null, --data.top_k 20, --data.trivia_questions null, --data.validation_size
      0, --data_class datamodules.TextDataModule, '--judge ''{}''', --judge.attempts 3, --judge.base_url
      null, --judge.cache_dir null, --judge.concurrency 8, --judge.dry_run false, --judge.key_variable
      OPENAI_API_KEY, --judge.max_tokens 2048, --judge.model null, --judge.retries 5, --judge.rubric
      null, --judge.temperature 0.0, --judge.timeout 120.0, '--model ''{}''', --model.activation_checkpointing
      false, --model.allow_pickle false, --model.compile false, --model.decoder greedy, --model.decoder_options
      null, --model.epoch_decay 0.85, --model.export_dtype float32, --model.learning_rate 2e-05,
    --model.lora_alpha 32, --model.lora_dropout 0.05, --model.lora_rank 0, --model.lora_targets
      null, '--model.lora_targets+ ''[]''', --model.max_new_tokens 300, --model.no_context_adapter
      null, --model.packed true, --model.pretrained x, --model.probe_attention false, --model.schedule
      epoch_decay, --model.trust_remote_code false, --model.warmup_ratio 0.0, --model.weight_decay
      0.0, --model_class lightning_modules.TextModule, --overwrite false, --print_config, '--scoring
      ''{}''', '--scoring.metrics ''[]''', '--scoring.metrics+ ''[]''', --scoring.reader deepset/roberta-base-squad2,
    --scoring.spacy_model en_core_web_lg, --seed_everything 2, '--trainer ''{}''', --trainer.accelerator
      auto, --trainer.accumulate_grad_batches 1, --trainer.barebones false, --trainer.benchmark
      null, --trainer.callbacks null, '--trainer.callbacks+ ''[]''', '--trainer.callbacks+:discard
      null', '--trainer.callbacks+:keep null', '--trainer.callbacks:discard null', '--trainer.callbacks:keep
      null', --trainer.check_val_every_n_epoch 1, --trainer.cpu_offload false, --trainer.default_root_dir
      null, --trainer.detect_anomaly false, --trainer.deterministic null, --trainer.device_memory_gb
      null, --trainer.devices auto, '--trainer.devices+ ''[]''', --trainer.enable_autolog_hparams
      true, --trainer.enable_checkpointing null, --trainer.enable_model_summary false, --trainer.enable_progress_bar
      null, --trainer.fast_dev_run false, --trainer.gradient_clip_algorithm null, --trainer.gradient_clip_val
      null, --trainer.hybrid_sharding false, --trainer.inference_mode true, --trainer.limit_predict_batches
      null, --trainer.limit_test_batches null, --trainer.limit_train_batches null, --trainer.limit_val_batches
      null, --trainer.log_every_n_steps 1, --trainer.logger null, '--trainer.logger+ ''[]''',
    '--trainer.logger+:discard null', '--trainer.logger+:keep null', '--trainer.logger:discard
      null', '--trainer.logger:keep null', --trainer.max_epochs null, --trainer.max_steps -1,
    --trainer.max_time null, --trainer.min_epochs null, --trainer.min_steps null, --trainer.model_registry
      null, --trainer.num_nodes 1, --trainer.num_sanity_val_steps 0, --trainer.overfit_batches
      0.0, --trainer.plugins null, '--trainer.plugins+ ''[]''', '--trainer.plugins+:discard
      null', '--trainer.plugins+:keep null', '--trainer.plugins:discard null', '--trainer.plugins:keep
      null', --trainer.precision auto, --trainer.profiler null, '--trainer.profiler:discard
      null', '--trainer.profiler:keep null', --trainer.reload_dataloaders_every_n_epochs 0,
    --trainer.strategy auto, '--trainer.strategy:discard auto', '--trainer.strategy:keep auto',
    --trainer.sync_batchnorm false, --trainer.use_distributed_sampler true, --trainer.val_check_interval
      null, -c empty.yaml]
- commands: [general]
  required: --model x
  flags: [--allow_pickle, --batch_size 8, --device x, --include_path x, --limit 1, --model x,
    --out x, --overwrite, --precision auto, --print_config, --shots 1, '--tasks openbookqa,piqa,social_iqa,winogrande,hellaswag,lambada_openai,arc_challenge,arc_easy',
    --trust_remote_code]
- commands: [retrieve]
  required: --index x
  flags: [--allow_pickle, --batch_size 32, --benchmarks nq, --column question=title, --corpus
      x, --corpus_column text=body, --device x, --encoder x, --folder data, --format auto, --index
      x, --knowledge_source x, --limit 1, --out x, --overwrite, --passage_prefix x, --query_prefix
      x, --questions x, --shard_size 100000, --split x, --subset x, --top_k 20, --trivia_questions
      x, --trust_remote_code]
- commands: [split]
  required: --data x --out x
  flags: ['--columns ''{}''', --data x, '--data.columns ''{}''', --data.format auto, --data.limit
      null, --data.path x, --data.selfrag_filter relevant, --data.split null, --data.subset
      null, --format auto, --limit null, --out x, --overwrite, --selfrag_filter relevant, --split
      null, --subset null, --test 0.2, --train null, --validation 0]
- commands: [inspect]
  required: --model.pretrained x
  flags: ['--checkpoints ''{}''', --checkpoints.every_minutes 30, --checkpoints.every_steps
      null, --checkpoints.keep 2, --ckpt_path null, --config empty.yaml, '--data ''{}''', --data.answer_marker
      null, --data.benchmarks null, '--data.benchmarks+ ''[]''', --data.cache_dir null, --data.chat_template
      null, --data.columns null, --data.context gold, --data.context_marker null, --data.context_side
      null, --data.download true, --data.eval_batch_size 32, --data.folder data, --data.format
      auto, --data.global_batch_size 128, --data.kilt_gold longest, --data.knowledge_source
      null, --data.limit null, --data.max_length 4096, --data.micro_batch_tokens 2048, --data.name
      null, --data.objective cings, --data.path null, --data.paths null, --data.sample null,
    --data.selfrag_filter relevant, --data.split null, --data.subset null, --data.supervise_markers
      false, --data.system null, --data.top_k 20, --data.trivia_questions null, --data.validation_size
      0, --data_class datamodules.TextDataModule, --json, '--judge ''{}''', --judge.attempts
      3, --judge.base_url null, --judge.cache_dir null, --judge.concurrency 8, --judge.dry_run
      false, --judge.key_variable OPENAI_API_KEY, --judge.max_tokens 2048, --judge.model null,
    --judge.retries 5, --judge.rubric null, --judge.temperature 0.0, --judge.timeout 120.0,
    '--model ''{}''', --model.activation_checkpointing false, --model.allow_pickle false, --model.compile
      false, --model.decoder greedy, --model.decoder_options null, --model.epoch_decay 0.85,
    --model.export_dtype float32, --model.learning_rate 2e-05, --model.lora_alpha 32, --model.lora_dropout
      0.05, --model.lora_rank 0, --model.lora_targets null, '--model.lora_targets+ ''[]''',
    --model.max_new_tokens 300, --model.no_context_adapter null, --model.packed true, --model.pretrained
      x, --model.probe_attention false, --model.schedule epoch_decay, --model.trust_remote_code
      false, --model.warmup_ratio 0.0, --model.weight_decay 0.0, --model_class lightning_modules.TextModule,
    --overwrite false, --print_config, --prompts, --rows null, '--scoring ''{}''', '--scoring.metrics
      ''[]''', '--scoring.metrics+ ''[]''', --scoring.reader deepset/roberta-base-squad2, --scoring.spacy_model
      en_core_web_lg, --seed_everything 2, '--trainer ''{}''', --trainer.accelerator auto, --trainer.accumulate_grad_batches
      1, --trainer.barebones false, --trainer.benchmark null, --trainer.callbacks null, '--trainer.callbacks+
      ''[]''', '--trainer.callbacks+:discard null', '--trainer.callbacks+:keep null', '--trainer.callbacks:discard
      null', '--trainer.callbacks:keep null', --trainer.check_val_every_n_epoch 1, --trainer.cpu_offload
      false, --trainer.default_root_dir null, --trainer.detect_anomaly false, --trainer.deterministic
      null, --trainer.device_memory_gb null, --trainer.devices auto, '--trainer.devices+ ''[]''',
    --trainer.enable_autolog_hparams true, --trainer.enable_checkpointing null, --trainer.enable_model_summary
      false, --trainer.enable_progress_bar null, --trainer.fast_dev_run false, --trainer.gradient_clip_algorithm
      null, --trainer.gradient_clip_val null, --trainer.hybrid_sharding false, --trainer.inference_mode
      true, --trainer.limit_predict_batches null, --trainer.limit_test_batches null, --trainer.limit_train_batches
      null, --trainer.limit_val_batches null, --trainer.log_every_n_steps 1, --trainer.logger
      null, '--trainer.logger+ ''[]''', '--trainer.logger+:discard null', '--trainer.logger+:keep
      null', '--trainer.logger:discard null', '--trainer.logger:keep null', --trainer.max_epochs
      null, --trainer.max_steps -1, --trainer.max_time null, --trainer.min_epochs null, --trainer.min_steps
      null, --trainer.model_registry null, --trainer.num_nodes 1, --trainer.num_sanity_val_steps
      0, --trainer.overfit_batches 0.0, --trainer.plugins null, '--trainer.plugins+ ''[]''',
    '--trainer.plugins+:discard null', '--trainer.plugins+:keep null', '--trainer.plugins:discard
      null', '--trainer.plugins:keep null', --trainer.precision auto, --trainer.profiler null,
    '--trainer.profiler:discard null', '--trainer.profiler:keep null', --trainer.reload_dataloaders_every_n_epochs
      0, --trainer.strategy auto, '--trainer.strategy:discard auto', '--trainer.strategy:keep
      auto', --trainer.sync_batchnorm false, --trainer.use_distributed_sampler true, --trainer.val_check_interval
      null, -c empty.yaml]
- commands: [score]
  required: --predictions x
  flags: [--images x, '--judge ''{}''', --judge.attempts 3, --judge.base_url null, --judge.cache_dir
      null, --judge.concurrency 8, --judge.dry_run false, --judge.key_variable OPENAI_API_KEY,
    --judge.max_tokens 2048, --judge.model null, --judge.retries 5, --judge.rubric null, --judge.temperature
      0.0, --judge.timeout 120.0, '--metrics ''[]''', '--metrics+ ''[]''', --out x, --plot x,
    --predictions x, --reader deepset/roberta-base-squad2, --references x, '--scoring.metrics
      ''[]''', '--scoring.metrics+ ''[]''', --scoring.reader deepset/roberta-base-squad2, --scoring.spacy_model
      en_core_web_lg, --spacy_model en_core_web_lg, --split x, --subset x, --task accuracy]
- commands: [compare]
  required: x y
  flags: [--out x]
- commands: [ask]
  required: --model x --question x
  flags: [--allow_pickle, --context x, --decoder greedy, --decoder_option alpha=0.5, --device
      x, --image x, --max_new_tokens 300, --model x, --model.decoder greedy, --no_context_adapter
      x, --precision auto, --question x, --trust_remote_code]
- commands: [export]
  required: --model x --out x
  flags: [--adapter, --allow_pickle, --ckpt_path x, --dtype float32, --model x, --out x, --trust_remote_code]
- commands: [study]
  required: --config empty.yaml
  flags: [--config empty.yaml, --dry-run, --dry_run, --in_process, --out x, --report_only, --root
      runs/studies, --scores x]
- commands: [init]
  required: ''
  flags: []
- commands: [synthesize facts]
  required: --out x
  flags: [--out x, --overwrite, --seed 0, --test_rows 100, --train_rows 400]
- commands: [synthesize shapes, synthesize scenes]
  required: --out x
  flags: [--out x, --overwrite, --seed 0, --test_pictures 96, --train_pictures 480]
- commands: [synthesize photographs]
  required: --data x --out x
  flags: [--data x, --out x, --overwrite, --seed 0, --test_pictures 100, --validation_pictures
      50]
- commands: [synthesize swap]
  required: --out x --data x
  flags: ['--columns ''{}''', --data x, '--data.columns ''{}''', --data.format auto, --data.limit
      null, --data.path x, --data.selfrag_filter relevant, --data.split null, --data.subset
      null, --format auto, --keep_originals, --limit null, --out x, --overwrite, --seed 0, --selfrag_filter
      relevant, --split null, --subset null]
- commands: [synthesize counterfactual]
  required: --out x --data x
  flags: ['--columns ''{}''', --data x, '--data.columns ''{}''', --data.format auto, --data.limit
      null, --data.path x, --data.selfrag_filter relevant, --data.split null, --data.subset
      null, --format auto, '--judge ''{}''', --judge.attempts 3, --judge.base_url null, --judge.cache_dir
      null, --judge.concurrency 8, --judge.dry_run false, --judge.key_variable OPENAI_API_KEY,
    --judge.max_tokens 2048, --judge.model null, --judge.retries 5, --judge.rubric null, --judge.temperature
      0.0, --judge.timeout 120.0, --keep_originals, --limit null, --out x, --overwrite, --selfrag_filter
      relevant, --split null, --subset null]
- commands: [synthesize new]
  required: --out x --data x
  flags: [--data x, --data.path x, '--judge ''{}''', --judge.attempts 3, --judge.base_url null,
    --judge.cache_dir null, --judge.concurrency 8, --judge.dry_run false, --judge.key_variable
      OPENAI_API_KEY, --judge.max_tokens 2048, --judge.model null, --judge.retries 5, --judge.rubric
      null, --judge.temperature 0.0, --judge.timeout 120.0, --limit null, --max_facts 40, --out
      x, --overwrite]
- commands: [fit --model_class lightning_modules.AttentionProbeModule --data_class datamodules.VlmDataModule]
  required: --model.pretrained x
  flags: ['--checkpoints ''{}''', --checkpoints.every_minutes 30, --checkpoints.every_steps
      null, --checkpoints.keep 2, --ckpt_path null, --config empty.yaml, '--data ''{}''', --data.answer_marker
      null, --data.benchmarks null, '--data.benchmarks+ ''[]''', --data.cache_dir null, --data.captions
      null, --data.chat_template null, --data.columns null, --data.context gold, --data.context_marker
      null, --data.context_side null, --data.download true, --data.eval_batch_size 32, --data.folder
      data, --data.format auto, --data.global_batch_size 128, --data.images null, --data.kilt_gold
      longest, --data.knowledge_source null, --data.limit null, --data.max_length 4096, --data.micro_batch_tokens
      2048, --data.name null, --data.objective cings, --data.opening_token null, --data.path
      null, --data.paths null, --data.sample null, --data.selfrag_filter relevant, --data.shuffle_images
      false, --data.skip_missing_images false, --data.split null, --data.subset null, --data.supervise_markers
      false, --data.system null, --data.top_k 20, --data.trivia_questions null, --data.validation_size
      0, --data.verify_images true, --data_class datamodules.TextDataModule, '--judge ''{}''',
    --judge.attempts 3, --judge.base_url null, --judge.cache_dir null, --judge.concurrency 8,
    --judge.dry_run false, --judge.key_variable OPENAI_API_KEY, --judge.max_tokens 2048, --judge.model
      null, --judge.retries 5, --judge.rubric null, --judge.temperature 0.0, --judge.timeout
      120.0, '--model ''{}''', --model.activation_checkpointing false, --model.allow_pickle
      false, --model.causal true, --model.compile false, --model.decoder greedy, --model.decoder_options
      null, --model.epoch_decay 0.85, --model.export_dtype float32, --model.heads null, '--model.heads+
      ''[]''', --model.layers null, '--model.layers+ ''[]''', --model.learning_rate 2e-05, --model.lora_alpha
      32, --model.lora_dropout 0.05, --model.lora_rank 0, --model.lora_targets null, '--model.lora_targets+
      ''[]''', --model.maps 4, --model.max_new_tokens 300, --model.no_context_adapter null,
    --model.packed true, --model.pretrained x, --model.probe_attention false, --model.schedule
      epoch_decay, --model.sink_tokens 1, --model.trust_remote_code false, --model.warmup_ratio
      0.0, --model.weight_decay 0.0, --model_class lightning_modules.TextModule, --overwrite
      false, --print_config, '--scoring ''{}''', '--scoring.metrics ''[]''', '--scoring.metrics+
      ''[]''', --scoring.reader deepset/roberta-base-squad2, --scoring.spacy_model en_core_web_lg,
    --seed_everything 2, '--trainer ''{}''', --trainer.accelerator auto, --trainer.accumulate_grad_batches
      1, --trainer.barebones false, --trainer.benchmark null, --trainer.callbacks null, '--trainer.callbacks+
      ''[]''', '--trainer.callbacks+:discard null', '--trainer.callbacks+:keep null', '--trainer.callbacks:discard
      null', '--trainer.callbacks:keep null', --trainer.check_val_every_n_epoch 1, --trainer.cpu_offload
      false, --trainer.default_root_dir null, --trainer.detect_anomaly false, --trainer.deterministic
      null, --trainer.device_memory_gb null, --trainer.devices auto, '--trainer.devices+ ''[]''',
    --trainer.enable_autolog_hparams true, --trainer.enable_checkpointing null, --trainer.enable_model_summary
      false, --trainer.enable_progress_bar null, --trainer.fast_dev_run false, --trainer.gradient_clip_algorithm
      null, --trainer.gradient_clip_val null, --trainer.hybrid_sharding false, --trainer.inference_mode
      true, --trainer.limit_predict_batches null, --trainer.limit_test_batches null, --trainer.limit_train_batches
      null, --trainer.limit_val_batches null, --trainer.log_every_n_steps 1, --trainer.logger
      null, '--trainer.logger+ ''[]''', '--trainer.logger+:discard null', '--trainer.logger+:keep
      null', '--trainer.logger:discard null', '--trainer.logger:keep null', --trainer.max_epochs
      null, --trainer.max_steps -1, --trainer.max_time null, --trainer.min_epochs null, --trainer.min_steps
      null, --trainer.model_registry null, --trainer.num_nodes 1, --trainer.num_sanity_val_steps
      0, --trainer.overfit_batches 0.0, --trainer.plugins null, '--trainer.plugins+ ''[]''',
    '--trainer.plugins+:discard null', '--trainer.plugins+:keep null', '--trainer.plugins:discard
      null', '--trainer.plugins:keep null', --trainer.precision auto, --trainer.profiler null,
    '--trainer.profiler:discard null', '--trainer.profiler:keep null', --trainer.reload_dataloaders_every_n_epochs
      0, --trainer.strategy auto, '--trainer.strategy:discard auto', '--trainer.strategy:keep
      auto', --trainer.sync_batchnorm false, --trainer.use_distributed_sampler true, --trainer.val_check_interval
      null, -c empty.yaml]
- commands: [fit --model_class lightning_modules.PreferenceModule --data_class datamodules.PreferenceDataModule]
  required: --model.pretrained x
  flags: ['--checkpoints ''{}''', --checkpoints.every_minutes 30, --checkpoints.every_steps
      null, --checkpoints.keep 2, --ckpt_path null, --config empty.yaml, '--data ''{}''', --data.answer_marker
      null, --data.benchmarks null, '--data.benchmarks+ ''[]''', --data.cache_dir null, --data.chat_template
      null, --data.columns null, --data.context gold, --data.context_marker null, --data.context_side
      null, --data.download true, --data.eval_batch_size 32, --data.folder data, --data.format
      auto, --data.global_batch_size 128, --data.kilt_gold longest, --data.knowledge_source
      null, --data.limit null, --data.max_length 4096, --data.micro_batch_tokens 2048, --data.name
      null, --data.objective standard, --data.path null, --data.paths null, --data.sample null,
    --data.selfrag_filter relevant, --data.split null, --data.subset null, --data.supervise_markers
      false, --data.system null, --data.top_k 20, --data.trivia_questions null, --data.validation_size
      0, --data_class datamodules.TextDataModule, '--judge ''{}''', --judge.attempts 3, --judge.base_url
      null, --judge.cache_dir null, --judge.concurrency 8, --judge.dry_run false, --judge.key_variable
      OPENAI_API_KEY, --judge.max_tokens 2048, --judge.model null, --judge.retries 5, --judge.rubric
      null, --judge.temperature 0.0, --judge.timeout 120.0, '--model ''{}''', --model.activation_checkpointing
      false, --model.allow_pickle false, --model.beta 0.1, --model.compile false, --model.decoder
      greedy, --model.decoder_options null, --model.epoch_decay 0.85, --model.export_dtype float32,
    --model.learning_rate 2e-05, --model.lora_alpha 32, --model.lora_dropout 0.05, --model.lora_rank
      0, --model.lora_targets null, '--model.lora_targets+ ''[]''', --model.max_new_tokens 300,
    --model.no_context_adapter null, --model.optimizer rmsprop, --model.packed true, --model.pretrained
      x, --model.probe_attention false, --model.schedule epoch_decay, --model.trust_remote_code
      false, --model.warmup_ratio 0.0, --model.weight_decay 0.0, --model_class lightning_modules.TextModule,
    --overwrite false, --print_config, '--scoring ''{}''', '--scoring.metrics ''[]''', '--scoring.metrics+
      ''[]''', --scoring.reader deepset/roberta-base-squad2, --scoring.spacy_model en_core_web_lg,
    --seed_everything 2, '--trainer ''{}''', --trainer.accelerator auto, --trainer.accumulate_grad_batches
      1, --trainer.barebones false, --trainer.benchmark null, --trainer.callbacks null, '--trainer.callbacks+
      ''[]''', '--trainer.callbacks+:discard null', '--trainer.callbacks+:keep null', '--trainer.callbacks:discard
      null', '--trainer.callbacks:keep null', --trainer.check_val_every_n_epoch 1, --trainer.cpu_offload
      false, --trainer.default_root_dir null, --trainer.detect_anomaly false, --trainer.deterministic
      null, --trainer.device_memory_gb null, --trainer.devices auto, '--trainer.devices+ ''[]''',
    --trainer.enable_autolog_hparams true, --trainer.enable_checkpointing null, --trainer.enable_model_summary
      false, --trainer.enable_progress_bar null, --trainer.fast_dev_run false, --trainer.gradient_clip_algorithm
      null, --trainer.gradient_clip_val null, --trainer.hybrid_sharding false, --trainer.inference_mode
      true, --trainer.limit_predict_batches null, --trainer.limit_test_batches null, --trainer.limit_train_batches
      null, --trainer.limit_val_batches null, --trainer.log_every_n_steps 1, --trainer.logger
      null, '--trainer.logger+ ''[]''', '--trainer.logger+:discard null', '--trainer.logger+:keep
      null', '--trainer.logger:discard null', '--trainer.logger:keep null', --trainer.max_epochs
      null, --trainer.max_steps -1, --trainer.max_time null, --trainer.min_epochs null, --trainer.min_steps
      null, --trainer.model_registry null, --trainer.num_nodes 1, --trainer.num_sanity_val_steps
      0, --trainer.overfit_batches 0.0, --trainer.plugins null, '--trainer.plugins+ ''[]''',
    '--trainer.plugins+:discard null', '--trainer.plugins+:keep null', '--trainer.plugins:discard
      null', '--trainer.plugins:keep null', --trainer.precision auto, --trainer.profiler null,
    '--trainer.profiler:discard null', '--trainer.profiler:keep null', --trainer.reload_dataloaders_every_n_epochs
      0, --trainer.strategy auto, '--trainer.strategy:discard auto', '--trainer.strategy:keep
      auto', --trainer.sync_batchnorm false, --trainer.use_distributed_sampler true, --trainer.val_check_interval
      null, -c empty.yaml]
- commands: [fit --model_class lightning_modules.VlmModule --data_class datamodules.VlmDataModule]
  required: --model.pretrained x
  flags: ['--checkpoints ''{}''', --checkpoints.every_minutes 30, --checkpoints.every_steps
      null, --checkpoints.keep 2, --ckpt_path null, --config empty.yaml, '--data ''{}''', --data.answer_marker
      null, --data.benchmarks null, '--data.benchmarks+ ''[]''', --data.cache_dir null, --data.captions
      null, --data.chat_template null, --data.columns null, --data.context gold, --data.context_marker
      null, --data.context_side null, --data.download true, --data.eval_batch_size 32, --data.folder
      data, --data.format auto, --data.global_batch_size 128, --data.images null, --data.kilt_gold
      longest, --data.knowledge_source null, --data.limit null, --data.max_length 4096, --data.micro_batch_tokens
      2048, --data.name null, --data.objective cings, --data.opening_token null, --data.path
      null, --data.paths null, --data.sample null, --data.selfrag_filter relevant, --data.shuffle_images
      false, --data.skip_missing_images false, --data.split null, --data.subset null, --data.supervise_markers
      false, --data.system null, --data.top_k 20, --data.trivia_questions null, --data.validation_size
      0, --data.verify_images true, --data_class datamodules.TextDataModule, '--judge ''{}''',
    --judge.attempts 3, --judge.base_url null, --judge.cache_dir null, --judge.concurrency 8,
    --judge.dry_run false, --judge.key_variable OPENAI_API_KEY, --judge.max_tokens 2048, --judge.model
      null, --judge.retries 5, --judge.rubric null, --judge.temperature 0.0, --judge.timeout
      120.0, '--model ''{}''', --model.activation_checkpointing false, --model.allow_pickle
      false, --model.compile false, --model.decoder greedy, --model.decoder_options null, --model.epoch_decay
      0.85, --model.export_dtype float32, --model.feature_cache null, --model.freeze_language_model
      false, --model.image_fit null, --model.image_size null, --model.learning_rate 2e-05, --model.lora_alpha
      32, --model.lora_dropout 0.05, --model.lora_rank 0, --model.lora_targets null, '--model.lora_targets+
      ''[]''', --model.max_new_tokens 300, --model.no_context_adapter null, --model.packed true,
    --model.pretrained x, --model.probe_attention false, --model.projector null, --model.random_projector
      false, --model.schedule epoch_decay, --model.trust_remote_code false, --model.vision_tower
      null, --model.vision_weights null, --model.warmup_ratio 0.0, --model.weight_decay 0.0,
    --model_class lightning_modules.TextModule, --overwrite false, --print_config, '--scoring
      ''{}''', '--scoring.metrics ''[]''', '--scoring.metrics+ ''[]''', --scoring.reader deepset/roberta-base-squad2,
    --scoring.spacy_model en_core_web_lg, --seed_everything 2, '--trainer ''{}''', --trainer.accelerator
      auto, --trainer.accumulate_grad_batches 1, --trainer.barebones false, --trainer.benchmark
      null, --trainer.callbacks null, '--trainer.callbacks+ ''[]''', '--trainer.callbacks+:discard
      null', '--trainer.callbacks+:keep null', '--trainer.callbacks:discard null', '--trainer.callbacks:keep
      null', --trainer.check_val_every_n_epoch 1, --trainer.cpu_offload false, --trainer.default_root_dir
      null, --trainer.detect_anomaly false, --trainer.deterministic null, --trainer.device_memory_gb
      null, --trainer.devices auto, '--trainer.devices+ ''[]''', --trainer.enable_autolog_hparams
      true, --trainer.enable_checkpointing null, --trainer.enable_model_summary false, --trainer.enable_progress_bar
      null, --trainer.fast_dev_run false, --trainer.gradient_clip_algorithm null, --trainer.gradient_clip_val
      null, --trainer.hybrid_sharding false, --trainer.inference_mode true, --trainer.limit_predict_batches
      null, --trainer.limit_test_batches null, --trainer.limit_train_batches null, --trainer.limit_val_batches
      null, --trainer.log_every_n_steps 1, --trainer.logger null, '--trainer.logger+ ''[]''',
    '--trainer.logger+:discard null', '--trainer.logger+:keep null', '--trainer.logger:discard
      null', '--trainer.logger:keep null', --trainer.max_epochs null, --trainer.max_steps -1,
    --trainer.max_time null, --trainer.min_epochs null, --trainer.min_steps null, --trainer.model_registry
      null, --trainer.num_nodes 1, --trainer.num_sanity_val_steps 0, --trainer.overfit_batches
      0.0, --trainer.plugins null, '--trainer.plugins+ ''[]''', '--trainer.plugins+:discard
      null', '--trainer.plugins+:keep null', '--trainer.plugins:discard null', '--trainer.plugins:keep
      null', --trainer.precision auto, --trainer.profiler null, '--trainer.profiler:discard
      null', '--trainer.profiler:keep null', --trainer.reload_dataloaders_every_n_epochs 0,
    --trainer.strategy auto, '--trainer.strategy:discard auto', '--trainer.strategy:keep auto',
    --trainer.sync_batchnorm false, --trainer.use_distributed_sampler true, --trainer.val_check_interval
      null, -c empty.yaml]
