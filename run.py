"""`python run.py fit --config configs/text_cings.yaml`. The `cings` command is the same."""

from cings_cli import main

if __name__ == "__main__":
    main()
