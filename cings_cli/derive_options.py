"""The options of the kinds of `synthesize` that make rows from other rows, or from documents."""

from cings.data.records.files import UTF_8
from cings.judge.options import JudgeOptions
from cings.scoring.options import ScoringOptions
from cings.synthesis.question_kinds import KINDS
from cings.synthesis.rag_mix import SHARES, RagMix
from cings_cli.corpus_options import add_corpus_options
from cings_cli.data_options import add_data_options
from cings_cli.parser import Parser, path


def derive_parser(kind: str, description: str) -> Parser:
    source = "--corpus" if kind == "questions" else "--data"
    parser = Parser.of(f"synthesize {kind}", description, f"{source} PATH --out DIR [options]")
    parser.add_output()
    own = {"questions": _questions, "rag": _rag, "pairs": _pairs, "new": _new}
    own.get(kind, _twins)(parser)
    if kind not in ("counterfactual", "new"):
        parser.add_argument("--seed", type=int, default=0, help="It decides all that is drawn.")
    if kind in ("counterfactual", "new", "questions"):
        parser.add_class_arguments(JudgeOptions, "judge")
    return parser


def _twins(parser: Parser) -> None:
    add_data_options(parser)
    parser.add_switch("--keep_originals", help="Also write the rows whose twin passed.")


def _new(parser: Parser) -> None:
    add = parser.add_argument
    add("--data", "--data.path", type=path, required=True, help="ALCUNA's folder.")
    add("--limit", type=int | None, help="Use only the first entities.")
    add("--max_facts", type=int, default=40, help="The most sentences for one paragraph.")


def _questions(parser: Parser) -> None:
    add = parser.add_argument
    add_corpus_options(parser, "What to ask about.", required=True)
    add("--encoding", "--data.encoding", default=UTF_8, help="Of text files that are not UTF-8.")
    add("--limit", type=int | None, help="Ask about only this many passages, drawn at random.")
    meaning = f"The questions to write about each. They take turns: {', '.join(KINDS)}."
    add("--per_passage", type=int, default=len(KINDS), help=meaning)
    meaning = "What checks the answers: an entailment model, or judge for the writer itself."
    add("--checker", "--scoring.checker", default=ScoringOptions.checker, help=meaning)
    parser.add_switch("--allow_pickle", help="Load the checker's .bin weights.")
    parser.add_device()


def _rag(parser: Parser) -> None:
    add = parser.add_argument
    add_data_options(parser)
    parser.set_defaults(unanswerable="keep")
    usual = ", ".join(f"{name}: {share}" for name, share in SHARES.items())
    meaning = f"Any that you state are kept, and the others divide the rest. Usually {{{usual}}}."
    parser.add_mapping("--shares", of=float, help=meaning)
    add("--rows", type=int | None, help="The rows to make. By default each answer is used once.")
    add("--distractors", type=int, default=RagMix.distractors, help="The most in a context.")
    add_corpus_options(parser, "Where distractors come from, by default the rows' own passages.")
    parser.add_switch("--shorten", help="Cut the rows' own passages to --chunk_tokens too.")
    add("--chat", help="Ordinary conversations, in place of those that come with cings.")
    add("--refusal", default=RagMix.refusal, help="The response where the answer is missing.")
    parser.add_switch("--citations", help="End each sentence with its passage's number.")
    meaning = "Rows to check for overlap. By default those that `split` wrote beside --data."
    add("--test", nargs="+", help=meaning)


def _pairs(parser: Parser) -> None:
    add = parser.add_argument
    add_data_options(parser)
    meaning = "The model to be trained. Without one, pairs come only from swapped passages."
    add("--model", "--model.pretrained", help=meaning)
    add("--endpoint", "--model.endpoint", help="The URL of a server that has this model.")
    add("--prompt", "--data.prompt", default="auto", help="As in a config.")
    add("--max_new_tokens", type=int, default=128, help="The most tokens in an answer.")
    parser.add_device()
    parser.add_trust()
