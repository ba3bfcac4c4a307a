# The paper's eight VLM benchmarks. Results go into the export's run folder.
#   python run.py test --config configs/vlm_eval.yaml --data.benchmarks pope,mme
# For your own rows: `--data.path questions.json --data.images images`.
# LLaVA-Wild and CapMAS are scored once you add `--judge.model gpt-4o`, then or later.
model_class: lightning_modules.VlmModule
data_class: datamodules.VlmDataModule
model:
  pretrained: runs/vlm_finetune/export
  max_new_tokens: null # 128 for short answers, 1,024 for open ones, and 300 for your own rows
