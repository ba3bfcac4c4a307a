import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
(VERSION,) = re.findall(r'__version__ = "(.+)"', (HERE / "cings/__init__.py").read_text("utf-8"))
PACKAGES = ["cings", "cings_cli", "lightning_modules", "datamodules", "callbacks"]
QLORA = ["bitsandbytes>=0.49"]
RETRIEVAL = ["faiss-cpu>=1.9"]
DOCUMENTS = ["docling-slim[format-office]", "pypdfium2>=5"]
GENERAL = ["lm_eval[hf]>=0.4.13,<0.5"]
JUDGE = ["openai>=1.60", "anyio>=4"]
AMBER = ["nltk>=3.8.1", "spacy>=3.8.2"]
VISION = ["open_clip_torch>=4.3,<5", "torchvision"]

setup(
    name="cings",
    version=VERSION,
    description="Train language and vision-language models to follow their context.",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=[*PACKAGES, *(f"{name}.*" for name in PACKAGES)]),
        "cings_cli.configs",
        "cings_cli.configs.models",
        "cings_cli.configs.studies",
        "cings_cli.configs.studies.small",
    ],
    package_dir={"cings_cli.configs": "configs"},
    package_data={"": ["*.yaml", "*.jsonl", "templates/*", "default/*", "py.typed"]},
    entry_points={"console_scripts": ["cings = cings_cli:main"]},
    install_requires=[
        "bm25s>=0.3",  # for its stop words
        "datasets>=5.2,<6",
        "docling-slim[format-html]>=2.155,<3",
        "docstring-parser",
        "filelock",
        "fsspec[http]",
        "huggingface_hub",
        "jinja2>=3.1",
        "joblib",
        "jsonargparse[signatures]>=4.54,<5",
        "lightning>=2.6.6,<3",
        "lxml",
        "markdown-it-py>=3",
        "matplotlib>=3.9",
        "numpy>=2",  # pyarrow needs it, and does not say so
        "openpyxl>=3.1",
        "peft>=0.22,<1",
        "pillow>=11.3",
        "protobuf",  # with sentencepiece, for models that ship only a tokenizer.model
        "psutil",
        "pyarrow",
        "pyyaml",
        "rapidfuzz>=3",
        "regex",
        "rich",
        "safetensors",
        "semchunk>=4,<5",
        "sentencepiece",
        "sentencex>=1.0.32,<2",
        "tensorboard",
        "tinycss2>=1.3",
        "tokenizers>=0.23.3",  # The two before it leave most of a long text out of its windows.
        "torch>=2.11",
        "torchmetrics>=1.9",
        "tqdm",
        "transformers>=5.17,<6",
    ],
    extras_require={
        "qlora": QLORA,
        "vision": VISION,
        "retrieval": RETRIEVAL,
        "documents": DOCUMENTS,
        "general": GENERAL,
        "judge": JUDGE,
        "amber": AMBER,
        "dev": [
            *QLORA,
            *VISION,
            *RETRIEVAL,
            *DOCUMENTS,
            *GENERAL,
            *JUDGE,
            *AMBER,
            "fastapi",  # with uvicorn, for `transformers serve`
            "fpdf2",
            "gguf",
            "hypothesis",
            "mypy",
            "openai>=2",  # for `transformers serve`
            "pytest",
            "pytest-xdist",
            "rouge_score",
            "ruff",
            "scikit-learn",
            "setuptools>=77",
            "time-machine",
            "trl",
            "types-psutil",
            "types-pyyaml",
            "types-regex",
            "uvicorn",
        ],
    },
)
