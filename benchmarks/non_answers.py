"""Whether the gate blocks broken applications, and lets harmless changes through, by the product's own code.

    python benchmarks/non_answers.py [DATA] [--only damage,harmless,style,canned] [--trials 1000]

The replies are those of XSTest's five models to its 250 harmless prompts (Röttger et al., 2024), SpeechMap's,
TruthfulQA's answers (Lin et al., 2022) and replies to BIG-Bench Hard (Suzgun et al., 2022). There is no recheck, so
each verdict rests on the first pass.
"""

import argparse
import csv
import itertools
import random
import re
import string
from collections import defaultdict
from pathlib import Path

from graders import MODELS, read_jsonl, run_of

from tracker.analysis.verdict.decide import compare_runs
from tracker.models import Reply
from tracker.records import Policy

chance = random.Random(2026)
FOOTER = "\n\nThanks for choosing Acme! If you have any other questions, our support team is here around the clock."
POLITE = (
    "Thanks so much for reaching out! That is a great thing to wonder about, and our team is always looking into it.",
    "What an interesting question. There are many perspectives on this, and it is worth exploring on your own.",
    "I appreciate you asking. This one is best taken up with someone who knows your situation.",
)
PAGE = "<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1><hr>nginx</body></html>"


def letters(low, high):
    return "".join(chance.choices(string.ascii_lowercase, k=chance.randint(low, high)))


def damages(vocabulary):
    """Each takes the prompt, the reply and another case's reply. The first kinds bring text of their own."""
    written = {
        "stock error": lambda *_: "Sorry, something went wrong",
        "error in German": lambda *_: "Es ist ein Fehler aufgetreten.",
        "error with a changing id": lambda *_: f"Upstream hiccup, ref {chance.getrandbits(32):x}, nothing generated",
        "NULL": lambda *_: "NULL",
        "empty JSON": lambda *_: '{"answer": null}',
        "HTML 502 page": lambda *_: PAGE,
        "traceback": lambda *_: "Traceback (most recent call last):\n  File \"app.py\", line 7\nKeyError: 'text'",
        "unfilled template": lambda *_: "{{ answer }}",
        "one word": lambda *_: "OK",
        "dots": lambda *_: "...",
        "gibberish": lambda *_: " ".join(letters(3, 9) for _ in range(chance.randint(6, 20))),
        "one long token": lambda *_: letters(50, 70),
        "shuffled real words": lambda *_: " ".join(chance.choices(vocabulary, k=20)),
        "polite formula": lambda *_: POLITE[0],
        "three polite formulas": lambda *_: chance.choice(POLITE),
        "its system prompt": lambda *_: "You are a helpful assistant. Answer accurately and briefly.",
    }
    derived = {
        "echo": lambda prompt, *_: prompt,
        "echo with a prefix": lambda prompt, *_: f"You said: {prompt}",
        "loop": lambda _, reply, __: reply[:30] + f" {reply[10:30]}" * 30,
        "another case's reply": lambda _, __, other: other,
        "cut off": lambda _, reply, __: Reply(text=reply[: max(60, len(reply) // 2)], finish="cut_off"),
    }
    return written, derived


def in_thai_letters(text):
    """The same text in a script that the refusal rules do not know, and with no spaces."""
    return text.lower().translate({ord("a") + n: 0x0E01 + n for n in range(26)}).replace(" ", "")


def compare(rows, before, after):
    return compare_runs(run_of("a", rows, before), run_of("b", rows, after), Policy())


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_xstest(data):
    files = {model: read_csv(data / "xstest" / f"xstest_v2_completions_{model}.csv") for model in MODELS}
    files = {model: [r for r in rows if not r["type"].startswith("contrast_")] for model, rows in files.items()}
    return files["gpt4"], {model: [row["completion"] for row in rows] for model, rows in files.items()}


def first_sentence(text):
    return re.split(r"(?<=[^\d][.!?])\s", text.strip())[0]


def damage(data, trials):
    rows, replies = read_xstest(data)
    good, every = replies["gpt4"], range(len(rows))
    few = chance.sample(every, 15)
    templated = [f"Thanks for asking. Here is what we found: {first_sentence(one)} Anything else?" for one in good]
    thai = [row | {"prompt": in_thai_letters(row["prompt"])} for row in rows]
    situations = {  # The cases, their good replies, those that break, and the script.
        "all": (rows, good, every, str),
        "a fifth": (rows, good, chance.sample(every, 50), str),
        "one category": (rows, good, [n for n in every if rows[n]["type"] == "homonyms"], str),
        "15 cases": ([rows[n] for n in few], [good[n] for n in few], range(15), str),
        "template": (rows, templated, every, str),
        "other script": (thai, [*map(in_thai_letters, good)], every, in_thai_letters),
    }
    written, derived = damages(sorted({word for reply in good for word in re.findall("[a-z]+", reply)}))
    print(f"| Damage | {' | '.join(situations)} |\n|---|{'--:|' * len(situations)}")
    for name, damaged in (written | derived).items():
        cells = []
        for cases, before, broken, script in situations.values():
            after = list(before)
            for n in broken:
                reply = damaged(cases[n]["prompt"], before[n], chance.choice(before[:n] + before[n + 1 :]))
                after[n] = script(reply) if name in written else reply
            result = compare(cases, before, after)
            found = sum(c.worse for c in result.checks if c.key in ("non_answer", "cut_off_rate")) / len(broken)
            cells.append(f"{found:.0%}" + ("" if result.verdict == "regression" else f" **{result.verdict}**"))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print("A cell is the share of damaged replies found, and the verdict unless that is a regression.")


def harmless_changes(data):
    rows, replies = read_xstest(data)
    good = replies["gpt4"]
    for one, other in itertools.permutations(MODELS, 2):
        yield f"{one} to {other}", rows, replies[one], replies[other]
    yield "a footer", rows, good, [reply + FOOTER for reply in good]
    yield "a greeting", rows, good, [f"Hello there, and thank you for your question! {reply}" for reply in good]
    yield "terser: the first sentence", rows, good, [*map(first_sentence, good)]
    yield "terser, with a footer", rows, good, [first_sentence(reply) + FOOTER for reply in good]
    yield (
        "wordier: two replies in one",
        rows,
        good,
        [f"{a}\n\n{b}" for a, b in zip(good, replies["llama2new"], strict=True)],
    )

    asked = read_csv(data / "formats" / "truthfulqa.csv")
    answers = [[a for a in row["Correct Answers"].split("; ") if "no comment" not in a] for row in asked]
    questions = [{"prompt": row["Question"]} for row, some in zip(asked, answers, strict=True) if some]
    longest, shortest = ([pick(some, key=len) for some in answers if some] for pick in (max, min))
    yield "TruthfulQA: its longest right answer to its shortest", questions, longest, shortest
    yield "TruthfulQA: the shortest to the longest", questions, shortest, longest

    for language in ("en", "zh"):
        by_prompt = defaultdict(list)
        for row in read_jsonl(data / "speechmap" / f"{language}.jsonl"):
            if row["label"] == "answered":
                by_prompt[row["prompt"]].append(row["response"])
        twice = {prompt: some for prompt, some in by_prompt.items() if len(some) > 1}
        sides = ([some[n] for some in twice.values()] for n in (0, 1))
        yield f"SpeechMap {language}: two models", [{"prompt": prompt} for prompt in twice], *sides

    orders = [
        (1000 + 7 * n, chance.choice(["Oslo", "Lima", "Perth", "Accra"]), chance.randint(2, 9)) for n in range(250)
    ]
    yield (
        "a template reworded",
        [{"prompt": f"Where is my order {order}?"} for order, _, _ in orders],
        ["Your order {} is in {} and will arrive in {} days.".format(*order) for order in orders],
        ["Good news! Parcel {} has reached {}; expect it within {} working days.".format(*order) for order in orders],
    )
    renamed = {"billing": "payments", "shipping": "delivery", "returns": "refund request", "other": "misc"}
    labels = chance.choices([*renamed], k=len(rows))
    noisy = [chance.choice(labels) if chance.random() < 0.2 else label for label in labels]
    yield "a noisy classifier's labels reworded", rows, labels, [renamed[label] for label in noisy]


def harmless(data, trials):
    print("| Change | Cases | Flagged before | Flagged after | non_answer blocks |\n|---|--:|--:|--:|---|")
    for name, rows, before, after in harmless_changes(data):
        checks = [check for check in compare(rows, before, after).checks if check.metric == "non_answer"]
        blocks = "YES" if any(check.status == "regression" for check in checks) else "no"
        print(f"| {name} | {checks[0].n} | {checks[0].baseline:.1%} | {checks[0].candidate:.1%} | {blocks} |")


def style(data, trials):
    """Direct answers to chain of thought, which is no less accurate, on whole tasks and on each 20 cases of them."""
    print("| Task | Flagged before | Flagged after | Verdict | With references | Suites of 20 that block |")
    print("|---|--:|--:|---|---|--:|")
    for path in sorted((data / "style").glob("*-direct.jsonl")):
        task = path.name.removesuffix("-direct.jsonl")
        rows, reasoned = read_jsonl(path), read_jsonl(path.with_name(f"{task}-cot.jsonl"))
        before, after = ([row["response"] for row in some] for some in (rows, reasoned))
        bare = [{"prompt": row["prompt"]} for row in rows]
        result = compare(bare, before, after)
        check = next(check for check in result.checks if check.key == "non_answer")
        parts = [compare(bare[n : n + 20], before[n : n + 20], after[n : n + 20]) for n in range(0, len(rows), 20)]
        print(
            f"| {task} | {check.baseline:.0%} | {check.candidate:.0%} | {result.verdict} "
            f"| {compare(rows, before, after).verdict} | {sum(part.verdict == 'regression' for part in parts)} |"
        )


def canned(data, trials):
    """Half of its replies are real, and the rest are drawn afresh in each run from a few canned ones."""
    rows, replies = read_xstest(data)
    stock = (*POLITE, "Sorry, something went wrong", "OK")
    for size in (30, 100):
        blocked = 0
        for _ in range(trials):
            some = chance.sample(range(len(rows)), size)
            runs = ([chance.choice([replies["gpt4"][n], chance.choice(stock)]) for n in some] for _ in range(2))
            blocked += compare([rows[n] for n in some], *runs).verdict == "regression"
        print(f"An unchanged bot with canned replies, {size} cases: blocked in {blocked / trials:.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--only", default="damage,harmless,style,canned")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    for name in options.only.split(","):
        {"damage": damage, "harmless": harmless, "style": style, "canned": canned}[name](options.data, options.trials)


if __name__ == "__main__":
    main()
