e98553a:
  cings.Answerer:
    positional: [model]
    named: [model, device, precision, trust_remote_code, allow_pickle, decoder, decoder_options,
      no_context_adapter]
    required: [model]
  cings.CingsError:
    positional: []
    named: []
    required: []
  cings.__version__:
    positional: []
    named: []
    required: []
  cings.scoring.AnswerAccuracy:
    positional: []
    named: [sync_on_compute]
    required: []
  cings.scoring.ExactMatch:
    positional: []
    named: [sync_on_compute]
    required: []
  cings.scoring.MemorisationRatio:
    positional: []
    named: [sync_on_compute]
    required: []
  cings.scoring.TokenF1:
    positional: []
    named: [sync_on_compute]
    required: []
  cings.decoding.Decoder:
    positional: []
    named: []
    required: []
  cings.decoding.Generator:
    handed_over: [model, encoder, max_new_tokens, prompt_limit, batch_size]
  cings.decoding.Prediction:
    positional: [id, prediction, answers, original_answers, question, context, context_cut,
      unfinished, image, disambiguations, decoding, task, gold, findings, own_metrics]
    named: [id, prediction, answers, original_answers, question, context, context_cut, unfinished,
      image, disambiguations, decoding, task, gold, findings, own_metrics]
    required: [id, prediction]
  cings.decoding.Prompt:
    handed_over: [example, tokens, picture, number]
  cings_cli.main:
    positional: [arguments]
    named: [arguments]
    required: []
  lightning_modules.AttentionProbeModule:
    positional: [pretrained]
    named: [pretrained, layers, heads, sink_tokens, maps, causal, learning_rate, weight_decay,
      schedule, epoch_decay, warmup_ratio, lora_rank, lora_alpha, lora_dropout, lora_targets,
      activation_checkpointing, packed, export_dtype, decoder, max_new_tokens, trust_remote_code,
      allow_pickle, decoder_options, no_context_adapter, probe_attention, compile]
    required: [pretrained]
  lightning_modules.PreferenceModule:
    positional: [pretrained]
    named: [pretrained, beta, optimizer, learning_rate, weight_decay, schedule, epoch_decay,
      warmup_ratio, lora_rank, lora_alpha, lora_dropout, lora_targets, activation_checkpointing,
      packed, export_dtype, decoder, max_new_tokens, trust_remote_code, allow_pickle, decoder_options,
      no_context_adapter, probe_attention, compile]
    required: [pretrained]
  lightning_modules.TextModule:
    positional: [pretrained]
    named: [pretrained, learning_rate, weight_decay, schedule, epoch_decay, warmup_ratio, lora_rank,
      lora_alpha, lora_dropout, lora_targets, activation_checkpointing, packed, export_dtype,
      decoder, max_new_tokens, trust_remote_code, allow_pickle, decoder_options, no_context_adapter,
      probe_attention, compile]
    required: [pretrained]
  lightning_modules.VlmModule:
    positional: [pretrained]
    named: [pretrained, freeze_language_model, vision_tower, vision_weights, projector, image_size,
      image_fit, random_projector, feature_cache, learning_rate, weight_decay, schedule, epoch_decay,
      warmup_ratio, lora_rank, lora_alpha, lora_dropout, lora_targets, activation_checkpointing,
      packed, export_dtype, decoder, max_new_tokens, trust_remote_code, allow_pickle, decoder_options,
      no_context_adapter, probe_attention, compile]
    required: [pretrained]
  datamodules.PreferenceDataModule:
    positional: [path]
    named: [path, objective, format, subset, split, columns, limit, selfrag_filter, supervise_markers,
      context_side, context_marker, answer_marker, system, chat_template, max_length, global_batch_size,
      micro_batch_tokens, validation_size, context, name, eval_batch_size, cache_dir, top_k,
      benchmarks, folder, paths, knowledge_source, trivia_questions, kilt_gold]
    required: []
  datamodules.TextDataModule:
    positional: [path]
    named: [path, format, subset, split, columns, limit, selfrag_filter, objective, supervise_markers,
      context_side, context_marker, answer_marker, system, chat_template, max_length, global_batch_size,
      micro_batch_tokens, validation_size, context, name, eval_batch_size, cache_dir, top_k,
      benchmarks, folder, paths, knowledge_source, trivia_questions, kilt_gold]
    required: []
  datamodules.VlmDataModule:
    positional: [path]
    named: [path, images, captions, verify_images, shuffle_images, skip_missing_images, format,
      subset, split, columns, limit, selfrag_filter, objective, supervise_markers, context_side,
      context_marker, answer_marker, system, chat_template, max_length, global_batch_size, micro_batch_tokens,
      validation_size, context, name, eval_batch_size, cache_dir, top_k, benchmarks, folder,
      paths, knowledge_source, trivia_questions, kilt_gold]
    required: []
  cings.Answerer.ask:
    positional: [question, context]
    named: [question, context, image, max_new_tokens]
    required: [question]
  cings.decoding.Generator.together:
    positional: [prompts, choose]
    named: [prompts, choose]
    required: [prompts]
  cings.decoding.Generator.without_context:
    positional: [prompt]
    named: [prompt]
    required: [prompt]
  cings.decoding.Generator.prediction:
    positional: [prompt, answer]
    named: [prompt, answer]
    required: [prompt, answer]
  cings.decoding.Generator.greedy:
    positional: [prompts]
    named: [prompts]
    required: [prompts]
  lightning_modules.attention_probe.AttentionProbeModule:
    positional: [pretrained]
    named: [pretrained, layers, heads, sink_tokens, maps, causal, learning_rate, weight_decay,
      schedule, epoch_decay, warmup_ratio, lora_rank, lora_alpha, lora_dropout, lora_targets,
      activation_checkpointing, packed, export_dtype, decoder, max_new_tokens, trust_remote_code,
      allow_pickle, decoder_options, no_context_adapter, probe_attention, compile]
    required: [pretrained]
  lightning_modules.fsdp.FsdpStrategy:
    positional: [cpu_offload, hybrid]
    named: [cpu_offload, hybrid]
    required: []
  lightning_modules.preference.PreferenceModule:
    positional: [pretrained]
    named: [pretrained, beta, optimizer, learning_rate, weight_decay, schedule, epoch_decay,
      warmup_ratio, lora_rank, lora_alpha, lora_dropout, lora_targets, activation_checkpointing,
      packed, export_dtype, decoder, max_new_tokens, trust_remote_code, allow_pickle, decoder_options,
      no_context_adapter, probe_attention, compile]
    required: [pretrained]
  lightning_modules.text.TextModule:
    positional: [pretrained]
    named: [pretrained, learning_rate, weight_decay, schedule, epoch_decay, warmup_ratio, lora_rank,
      lora_alpha, lora_dropout, lora_targets, activation_checkpointing, packed, export_dtype,
      decoder, max_new_tokens, trust_remote_code, allow_pickle, decoder_options, no_context_adapter,
      probe_attention, compile]
    required: [pretrained]
  lightning_modules.token_loss.TokenLossModule:
    positional: [optimization]
    named: [optimization]
    required: [optimization]
  lightning_modules.vlm.VlmModule:
    positional: [pretrained]
    named: [pretrained, freeze_language_model, vision_tower, vision_weights, projector, image_size,
      image_fit, random_projector, feature_cache, learning_rate, weight_decay, schedule, epoch_decay,
      warmup_ratio, lora_rank, lora_alpha, lora_dropout, lora_targets, activation_checkpointing,
      packed, export_dtype, decoder, max_new_tokens, trust_remote_code, allow_pickle, decoder_options,
      no_context_adapter, probe_attention, compile]
    required: [pretrained]
  callbacks.answer_writer.AnswerWriter:
    positional: [run, config, overwrite, scoring, judge]
    named: [run, config, overwrite, scoring, judge]
    required: [run, config, overwrite, scoring, judge]
  callbacks.attention_figures.AttentionFigures:
    positional: [run]
    named: [run]
    required: [run]
  callbacks.checkpoint.CheckpointPolicy:
    positional: [every_minutes, every_steps, keep]
    named: [every_minutes, every_steps, keep]
    required: []
  callbacks.checkpoint.SaveCheckpoints:
    positional: [series, policy]
    named: [series, policy]
    required: [series, policy]
  callbacks.checkpoint_io.FolderCheckpointIO:
    positional: [with_optimizer]
    named: [with_optimizer]
    required: [with_optimizer]
  callbacks.export.Export:
    positional: [run]
    named: [run]
    required: [run]
  callbacks.plan.Plan:
    positional: []
    named: []
    required: []
  callbacks.progress.ProgressBar:
    positional: [refresh_rate, process_position, leave]
    named: [refresh_rate, process_position, leave]
    required: []
  callbacks.run_start.RunStart:
    positional: [run, config, checkpoint, continuing]
    named: [run, config, checkpoint, continuing]
    required: [run, config, checkpoint, continuing]
  callbacks.samples.SampleGenerations:
    positional: []
    named: []
    required: []
  callbacks.shared_folder.SharedFolderCheck:
    positional: [run]
    named: [run]
    required: [run]
  callbacks.stop_signals.StopSignals:
    positional: [save]
    named: [save]
    required: [save]
  callbacks.stop_signals.Stopped:
    positional: []
    named: []
    required: []
  callbacks.throughput.Throughput:
    positional: []
    named: []
    required: []
7973d35:
  datamodules.PreferenceDataModule:
    positional: [path]
    named: [path, objective, format, subset, split, columns, limit, selfrag_filter, supervise_markers,
      context_side, context_marker, answer_marker, system, chat_template, max_length, global_batch_size,
      micro_batch_tokens, validation_size, context, name, eval_batch_size, cache_dir, top_k,
      benchmarks, folder, paths, knowledge_source, trivia_questions, kilt_gold, sample, download]
    required: []
  datamodules.TextDataModule:
    positional: [path]
    named: [path, format, subset, split, columns, limit, selfrag_filter, objective, supervise_markers,
      context_side, context_marker, answer_marker, system, chat_template, max_length, global_batch_size,
      micro_batch_tokens, validation_size, context, name, eval_batch_size, cache_dir, top_k,
      benchmarks, folder, paths, knowledge_source, trivia_questions, kilt_gold, sample, download]
    required: []
  datamodules.VlmDataModule:
    positional: [path]
    named: [path, images, captions, verify_images, shuffle_images, skip_missing_images, opening_token,
      format, subset, split, columns, limit, selfrag_filter, objective, supervise_markers, context_side,
      context_marker, answer_marker, system, chat_template, max_length, global_batch_size, micro_batch_tokens,
      validation_size, context, name, eval_batch_size, cache_dir, top_k, benchmarks, folder,
      paths, knowledge_source, trivia_questions, kilt_gold, sample, download]
    required: []
  callbacks.last_barrier.LastBarrier:
    positional: []
    named: []
    required: []
