"""`test` with --model.endpoint, against a scripted server and against real ones."""

import json
import random
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from openai import OpenAI
from transformers import AutoTokenizer

from cings import ServedModel, evaluate
from files import FACTS, read_json, read_rows, write_rows
from servers import llama_server, transformers_server


def said(root):
    return [row["prediction"] for row in read_rows(f"{root}/eval/facts/predictions.jsonl")]


@pytest.fixture
def served(cings, judge):
    judge.reply = lambda request: "Ana"
    options = ("--model.endpoint", judge.url, "--model.pretrained", "their/model")
    return lambda *more, **how: cings.test("run", *options, *more, **how)


def test_a_chat_model_gets_numbered_passages_and_the_question_last(served, judge):
    row = {"question": "Who?", "context": ["Ana did.", {"title": "Zed", "text": "It is old."}]}
    scores = served("--data.path", write_rows("two.jsonl", [row | {"answer": "Ana"}])).json["two"]
    (request,) = judge.requests
    (message,) = request["messages"]
    assert message["content"].endswith("\n\n[1] Ana did.\n\n[2] Zed It is old.\n\nQuestion: Who?")
    assert (request["model"], request["max_tokens"], request["temperature"]) == (
        "their/model",
        24,
        0,
    )
    assert (scores["accuracy"], scores["prompt_tokens"], scores["completion_tokens"]) == (
        100,
        10,
        3,
    )


def test_a_failed_run_goes_on_where_it_stopped_and_saves_no_key(served, judge, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("OPENAI_BASE_URL", judge.url)
    judge.script = ["Ana", "Bo", 401]
    small = ("--data.eval_batch_size=2", "--endpoint.concurrency=1")
    assert "The served model their/model failed" in served(*small, refused=True).err
    judge.requests.clear()
    served(*small)
    assert len(judge.requests) == 3 and said("run") == ["Ana", "Bo", "Ana", "Ana", "Ana"]
    assert not [one for one in Path("run").rglob("*.*") if "sk-secret" in one.read_text()]


@pytest.mark.parametrize(
    "change", ["--model.pretrained=other", "--data.system=Be brief.", "--endpoint.temperature=1"]
)
def test_answers_are_tied_to_what_was_asked_of_whom(served, change):
    served()
    assert "other settings" in served(change, refused=True).err


def test_the_saved_config_repeats_the_run(served, cings, judge):
    scores = served().json
    assert cings("test", "--config", "run/eval/facts/config.yaml", "--overwrite").json == scores
    assert len(judge.requests) == 2 * len(FACTS)


def test_a_rejected_row_is_counted_and_is_in_no_score(served, judge):
    judge.reply = lambda one: (400, "context length") if "by Bo" in str(one["messages"]) else "Ana"
    outcome = served()
    assert (outcome.json["facts"]["rejected_rows"], outcome.json["facts"]["accuracy"]) == (1, 25)
    assert "rejected 1 rows" in outcome.err and outcome.json["facts"]["empty_rows"] == 0
    judge.reply = lambda one: "Bo"
    assert served().json["facts"]["rejected_rows"] == 0 and len(judge.requests) == len(FACTS) + 1


def test_a_reply_that_a_filter_withheld_is_neither_an_answer_nor_a_refusal(served, judge):
    judge.script, judge.reply = [("", "content_filter")], lambda one: "Ana"
    scores = served().json["facts"]
    assert (scores["rejected_rows"], scores["empty_rows"]) == (1, 0)


def test_a_spent_balance_stops_the_run(served, judge):
    judge.script = ["Ana", (400, "Your credit balance is too low.")]
    assert "credit balance" in served("--endpoint.concurrency=1", refused=True).err


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (404, {"detail": "Only Zed is served."}, "Only Zed is served."),
        (429, {"error": {"message": "Pay.", "code": "insufficient_quota"}}, "insufficient_quota"),
    ],
)
def test_a_servers_reason_is_heeded_wherever_it_gives_it(served, judge, status, body, cause):
    judge.reply = lambda request: (status, body)
    assert cause in served("--endpoint.concurrency=1", refused=True).err
    assert len(judge.requests) == 1


def test_the_old_flags_give_the_old_prompt(served, judge):
    served("--data.context_side=input", "--data.answer_marker=", "--data.limit=1")
    assert (
        judge.requests[0]["messages"][0]["content"]
        == "Who built Zed? ### Context: Zed was built by Ana."
    )


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--model.decoder=adacad", "needs the model's logits"),
        ("--data.context_side=output", "opens the reply itself"),
        ("--model.endpoint=localhost:8000", "--model.endpoint must look like"),
        ("--endpoint.concurrency=0", "--endpoint.concurrency must be at least"),
    ],
)
def test_what_a_server_cannot_do_is_refused_before_any_call(served, judge, option, cause):
    assert cause in served(option, refused=True).err and not judge.requests


def test_a_served_model_cannot_be_trained(cings, judge):
    assert "needs the weights" in cings.fit("run", "--model.endpoint", judge.url, refused=True).err


def test_python_asks_a_server_too(judge):
    judge.reply = lambda request: ("<think>Bo?</think>Ana", "length")
    model = ServedModel(judge.url, "name", prompt={"system": "{context}", "user": "{question}"})
    result = evaluate(model, FACTS[:1])
    assert [one["content"] for one in judge.requests[0]["messages"]] == [
        "[1] Zed was built by Ana.",
        "Who built Zed?",
    ]
    assert result.scores["exact_match"] == 100 and result.scores["unfinished_rows"] == 1


def test_llama_server_gives_an_exports_own_answers_and_reads_our_prompt(cings, trained):
    cings.test("local", "--model.pretrained", trained)
    with llama_server(trained) as url:
        cings.test("exact", "--model.pretrained", trained, "--model.endpoint", url)
        asked = ("--model.pretrained=tiny", "--model.endpoint", url, "--data.limit=1")
        chat = cings.test("chat", *asked, "--model.max_new_tokens=1").json["facts"]
    assert said("exact") == said("local") == [row["answers"][0] for row in FACTS]
    shown = cings.inspect("--prompts", "--data.prompt=rag", "--data.limit=1").out
    assert f"a: {chat['prompt_tokens']} tokens" in shown


def test_a_server_that_takes_no_token_ids_is_explained(cings, trained):
    with transformers_server(trained) as url:
        asked = ("--model.pretrained", trained, "--model.endpoint", url)
        assert "does not take token ids" in cings.test("run", *asked, refused=True).err


@pytest.mark.parametrize("server", [llama_server, transformers_server])
def test_an_ordinary_client_gets_the_prompts_and_answers_of_test(cings, trained, server):
    several = [{"title": "Zed", "text": "Zed was built by Bo."}, {"text": 'Zoë said "a > b".'}]
    rows = [*FACTS, FACTS[1] | {"id": "f", "context": several}]
    options = ("--model.pretrained", trained, "--data.path", write_rows("facts.jsonl", rows))
    cings.test("local", *options)
    shown = cings.inspect(*options, "--prompts", "--rows=6").out
    with server(trained) as url, OpenAI(base_url=url, api_key="none") as client:
        for row, wanted in zip(rows, said("local"), strict=True):
            context = row.get("context", [])
            documents = [{"text": context}] if isinstance(context, str) else context
            blocks = "\n".join(
                f'<document title="{one.get("title", "")}">{one["text"]}</document>'
                for one in documents
            )
            question = {"role": "user", "content": row["question"]}
            for messages, more in (
                ([question], {"chat_template_kwargs": {"documents": documents}}),
                ([{"role": "system", "content": blocks}, question], {}),
                ([question | {"content": f"{blocks}\n\n{row['question']}"}], {}),
            ):
                settings = {"temperature": 0, "max_tokens": 24, "extra_body": more}
                reply = client.chat.completions.create(
                    model=str(trained), messages=messages, **settings
                )
                assert reply.choices[0].message.content.strip() == wanted
                assert f"{row['id']}: {reply.usage.prompt_tokens} tokens" in shown


def test_llama_cpp_writes_hostile_text_as_transformers_does(trained):
    tokenizer, chance = AutoTokenizer.from_pretrained(trained), random.Random(0)
    special = tokenizer.added_tokens_decoder
    pieces = [*(one.content for one in special.values()), "<document>A</document>", "é > ", "'"]
    with llama_server(trained) as url:

        def post(path, **body):
            request = Request(url.removesuffix("v1") + path, json.dumps(body).encode())
            with urlopen(request) as reply:
                return json.load(reply)

        structures = set()
        for count in [0, *[3] * 30]:
            question, title, text = ("A" + "".join(chance.choices(pieces, k=count)) for _ in "abc")
            given = {"documents": [{"title": title, "text": text}]}
            messages = [{"role": "user", "content": [{"type": "text", "text": question}]}]
            prompt = post("apply-template", messages=messages, chat_template_kwargs=given)["prompt"]
            options = {"tokenize": False, "add_generation_prompt": True, **given}
            wanted = tokenizer.apply_chat_template(messages, **options)
            assert prompt == wanted.removeprefix(tokenizer.bos_token)
            ids = post("tokenize", content=prompt, parse_special=True)["tokens"]
            structures.add(tuple(one for one in ids if one in special))
        block = '<document title="A > B">Ana</document>Who?'
        prompt = post("apply-template", messages=[{"role": "user", "content": block}])["prompt"]
    assert len(structures) == 1 and "A > B Ana" in prompt


def test_an_exports_tokenizer_has_only_names_that_transformers_4_knows(trained):
    config = read_json(trained / "tokenizer_config.json")
    assert config["tokenizer_class"] == "PreTrainedTokenizerFast"
    assert not isinstance(config.get("extra_special_tokens"), list)
