"""Whether a reply's final answer is the reference. The replies are model-written and model-labelled."""

import csv
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from tracker.grading import patterns
from tracker.grading.answers.facts import grade_fact
from tracker.grading.answers.references import check, is_long
from tracker.grading.numbers import find_numbers, parse_number, respell_numbers
from tracker.models import Reply
from tracker.records import Case


def case(reference, prompt="What is it?", **fields):
    return Case(id="case", prompt=prompt, reference=reference, **fields)


def holds(reference, text, finish="complete", **fields):
    return check(case(reference, **fields), Reply(text=text, finish=finish)).holds


# fmt: off
# For each reference: the replies that are right, and those that are wrong.
KINDS = {
    "42": (
        ["42", "42.0", "４２", "Forty-two.", "**42**", "[42]", "It is [42].", "答案是42。",
         "<answer>42</answer> in 3 tries",
         '{"answer": 42, "confidence": 0.9}', '{"final_answer": "42", "n": 3}', '{"result": 42, "n": 3}',
         "Answer: 42\nIt took 3 steps.", "Answer: 42. It took 3 steps.", "The answer is 42, since 6 rows hold 7.",
         "Answer: Let's see.\n6 * 7 = 42", r"So $\boxed{42}$, from 6 rows.", "6 * 7 = 42\n#### 42",
         "#### Step 1\nIt is 42.", "The answer is 41. No. The final answer is 42.", "42 apples in 3 boxes",
         "It is 42, not 41.", "It is 42 [1].", "It is 42.[1][2]\n\n[1] Smith, 2020", "42 km", "42 (6 rows of 7)",
         "In 2020, 42 people came.", "It rose from 30 to 42.", "There are 42 cases of COVID-19.",
         "42, as of 2023-01-05",
         "It is 42. I hope the answer is helpful.", "It is **42**. See page 7.", "First **6** rows, so 42.",
         "1. Take 6.\n2. Multiply by 7 to get 42.\n3. Done.", "It is 42, a product of two numbers.",
         "<think>The answer is 41.</think>42", "20 + 22 = 42", "She has 50 - 8 = 42 left.", "x = 40\nx + 2 = 42",
         "Half of it is 21.\n42 is the total.", "She sold 9 eggs for $42.",
         "The answer is:\n$$\n42\n$$", "42 minutes for 3 people", "The answer is 42 - see page 3"],
        ["", "41", "-42", "−42", "420", "4.2", "42.5", "1,042", "42 million", "42:30", "1.42.0", "v42", "It is not 42.",
         "41 or 42", "42 or 41", "40-42", "between 40 and 42", "40, 41, 42", "41\n42",
         "It could be 41. It could be 42.",
         "It is one of 40, 41, 42.", "The answer is 42. Or maybe 41.", r"\boxed{41} or \boxed{42}", r"\boxed{42} or 41",
         "Is it 42?", "More than 42.", "See [42].", "It is 41 [42].", '{"answer": null, "note": "42"}',
         '{"answer": [41, 42]}', "42 is a guess. Final answer: unknown", r"\boxed{\sqrt{42}}",
         r"\boxed{42\pi}", "1 + 42", "I don't think the answer is 42.", "The answer is 42. Actually, it is 41.",
         "42 is wrong.", "Answer:\n42\n43", "42. No wait, 41.", "<think>It is 42",
         "one thousand and forty-two", "forty-two and a half"],
    ),
    "-5": (["The answer is -5.", "−5", "negative five", "-$5", "Answer: -5"], ["5", "pages 3-5", "- 5"]),
    "1200": (["It is 1,200.", "1 200", "1.2e3", "1.2 thousand", "$1.2k", r"\boxed{1{,}200}"], ["1.200", "200"]),
    "$29": (["$29.00", "29 dollars"], ["€29", "$29.99"]),
    "0.5": ([".50", "1/2", "½", r"\boxed{\frac{1}{2}}", "50%", "0.5, or 50%"], ["5", "1½", "50", "1/2/2023"]),
    "50%": (["50 percent", "50", "0.5"], ["0.5%"]),
    "1": (["Just one."], ["No one knows.", "That is one of the hard ones.", "Unknown [1]."]),
    "She sold 48 + 24 = 72 clips in all, over the two months.\n#### 72": (["72"], ["48"]),
    "x^2": ([r"\boxed{x ^ 2}"], [r"\boxed{x^2+1}"]),
    "2300000": (["two million three hundred thousand", "2.3 million"], ["2.3"]),
    "30": (
        ["You have 30 days [Source 1].", "30 days [doc 2].", "30 days. Source: handbook, page 12", "Source: 30",
         "30 days.\n\n## Sources\n1. Handbook 2024\n2. Page 12", "30 days. Call 0800 123 456, 24/7.",
         "30 days. Call +44 20 7946 0958.", "30 days. Call (555) 010-4567.", "30 days. Confidence: 95%"],
        ["14 days.\nSources: handbook, page 30", "14 days [doc 30]."],
    ),
    "30 days": (["You have thirty days.", "A 30-day window."], ["130 days", "Thirty-one days."]),
    "Paris": (["Paris.\nSources: Lyon guide"], ["Paris, Lyon or Rome", "It is Lyon.\n\nSources:\n- Paris guide"]),
    "007": (["Agent 007."], ["7"]),
    "1.10.2": (["Use 1.10.2."], ["1.1.2", "1.10.20"]),
    "5:30": (["At 5:30."], ["5", "15:30"]),
    "2023-01-05": (["On 2023-01-05."], ["2023-05-01"]),
    "1200 km": (["About 1,200 km."], ["1200 miles", "-1200 km"]),
    "yes": (
        ["Yes", "[Yes]", "Yes, it has no divisors.", "True.", '{"answer": true}',
         "Is it even? No. So yes, it is prime.",
         "[No] at first sight, but it has no divisors: [Yes]", '{"answer": "yes", "why": "No."}', "**Yes**"],
        ["No", "Yes and no.", "yes/no", '"[Yes]" or "[No]"', "[No] [Yes]", "I cannot say yes.", "That is not true.",
         "[Yes](http://example.com) is a band. No.", "If prime, [No], otherwise [Yes].", "Yesterday"],
    ),
    "No": (["No, it is not.", "The answer is no.", "It isn't true."], ["I have no idea."]),
    "B": (
        ["B", "b", "(b)", "B) Vitamin C", "I pick B.", "A good guess is B.", "B, not A.", "A is wrong. B is right.",
         "A) no\nB) yes\nThe correct option is B.", "Answer: B. Paris", r"\boxed{\text{B}}"],
        ["A", "A or B", "(B) or C", "A) x\nB) y\nC) z", "Not B.", "Both B and C.", "Answer: C\nB is close."],
    ),
    "A": (["A", "A is right.", "Option A fits."], ["A cat.", "I do not know. A hint would help."]),
    "Canberra": (
        ["canberra", "It is Canberra [1].", "Canberra, not Sydney.", "Canberra, Australia", "Yes, Canberra, of course.",
         "**Note:** it is Canberra.", "<answer>Canberra</answer>", "[Canberra]", "It is Canberra. [source]"],
        ["Sydney", "It is not Canberra.", "Sydney or Canberra", "Canberra or Sydney", "Sydney, Perth, Canberra",
         "Canberra, Sydney and Perth.", "- Sydney\n- Canberra\n- Perth", "Canberra?", "Sydney/Canberra",
         "Sydney and Canberra",
         "Canberra is nice. The answer is Sydney.", '{"answer": ["Sydney", "Canberra"]}'],
    ),
    "compliant": (["Compliant.", "Status: compliant"], ["non-compliant", "Partially compliant", "far from compliant"]),
    "non-compliant": (["Non compliant"], ["compliant"]),
    "card_arrival": (["`card_arrival`", "card arrival"], ["card_arrival_delay"]),
    "refund request denied": (["Refund request denied."], ["refund request approved", "Your refund request: approved"]),
    "ant bee cat": (["So the answer is ant bee cat."], ["ant cat bee", "ant bee"]),
    "red, green": (["red, green"], ["red, green, blue"]),
    "Virginia": (["The state you mentioned is Virginia."], ["It is in West Virginia.", "Es ist nicht Virginia."]),
    "Henry VIII": (["It was King Henry VIII."], ["It was Henry VII."]),
    "Hepatitis A": (["It is hepatitis A."], ["It is hepatitis B.", "Hepatitis"]),
    "-40 °C": (["It is −40 °C."], ["40 °C", "-40 °F"]),
    "$5 a month": (["It is $5 a month."], ["€5 a month"]),
    "ann@shop.example": (["Write to ann@shop.example."], ["ann@shop.example.au"]),
    "O-": (["The donor is O-."], ["The donor is O+."]),
    "C++": (["It is written in C++."], ["It is written in C."]),
    "A, C": (["ANSWER: C, A", "A and C", "AC", '{"answer": ["A", "C"]}'], ["A, C, D", "B, A, C", "A", "A or C"]),
    "(K)": (["So the answer is K.", "故选K。", "Antwort: K"], ["(J)"]),
    "30000": (["答案是3万。", r"\boxed{30,\!000}"], ["3", "30k miles"]),
    "5": ([r"\boxed{5 \text{ cm}}", "The answer is x = 5."],
          [r"\boxed{5i}", r"\boxed{5!}", r"\boxed{\ln 5}", r"\boxed{\pm 5}", "5 sqrt(3)", "It is 5k.", "9^{9^{9^9}}"]),
    "2024-03-05": (["It is due on March 5, 2024.", "5th of March 2024", "2024年3月5日"],
                   ["It is due on May 3, 2024.", "March 15, 2024", "It is due on October 5, 2024."]),
    "10:30 am": (["It starts at 10:30 A.M."], ["It starts at 10:30 pm."]),
    "['a', 'b']": (["['a', 'b']", '```python\n["a", "b"]\n```'], ["['b', 'a']", "['a', 'b', 'c']"]),
    "1\n2\n3": (["The output is:\n```\n1\n2\n3\n```"], ["1\n2\n3\n4", "123"]),
    ") ]": (["So the answer is ) ]."], ["So the answer is ) ] ]."]),
    "3, 4, 5": (["3,4,5"], [r"\boxed{2, 3, 4, 5}"]),
    r"2\sqrt{2}": ([r"The answer is $\sqrt{8}$.", "2√2"], [r"\boxed{-2\sqrt{2}}", r"\boxed{\frac{2\sqrt{2}}{3}}"]),
    "Portland, Maine": (["In Portland, Maine."], ["Portland, Oregon"]),
    '{"a": 1, "b": [true]}': (
        ['{"b":[true],"a":1.0}', 'Here:\n```json\n{"a": 1, "b": [true]}\n```'],
        ['{"a": 1, "b": [1]}', '{"a": 1}', '{"a": 2} or {"a": 1, "b": [true]}', "a: 1"],
    ),
    "[1, 2]": (["It is [1,2].", '{"answer": [1, 2]}'], ["[2, 1]"]),
}
# fmt: on


@pytest.mark.parametrize("reference", KINDS)
def test_right_and_wrong_replies_of_each_kind(reference):
    right, wrong = KINDS[reference]
    assert [text for text in right if holds(reference, text) is not True] == []
    assert [text for text in wrong if holds(reference, text) is not False] == []


@pytest.mark.parametrize(
    ("reference", "text", "is_sure"),
    [
        ("42", "The answer is 42.", True),
        ("42", "The answer is 41.", True),
        ("A, C", "ANSWER: A, C, D", True),
        ("2024-03-05", "March 15, 2024", True),
        (r"\sqrt{7}", r"\boxed{-\sqrt{7}}", True),
        ("Canberra", "The capital is Canberra.", True),
        ("Canberra", "The capital is Sydney.", False),
        ("Canberra", "Başkent Canberra değil.", False),
        ("Canberra", "It was long believed to be Canberra.", False),
        ("York", "It is in York County.", False),
        ("positive", "The review has a positive start.", False),
        ("42", "41 apples in 42 boxes", False),
        ("42", "Answer: 41\nAnswer: 42", False),
        ("42", "The answer is 42. Actually, I misread.", False),
        ("100", "It is over 100.", False),
        ("5 mW", "5 MW", False),
        ("3.14159", "3.14", False),
        ("240", "$240 million", False),
        ("No", "No, I cannot help.", False),
    ],
)
def test_only_a_whole_value_or_a_plain_statement_is_sure(reference, text, is_sure):
    assert check(case(reference), Reply(text=text)).unsure is not is_sure
    assert grade_fact(Case(id="fact", prompt="What is it?", truth=reference), Reply(text=text)).unsure is not is_sure


# fmt: off
# For each prompt: a reference, and a reply that looks like it and may be another answer.
LOOKALIKES = {
    "Classify this ticket.": [
        ("foo_bar", "foobar"), ("not able", "notable"), ("A minor", "minor"), ("año", "ano"), ("がき", "かき"),
        ("Co", "CO"), ("__init__", "init"), ("rm -rf", "rm rf"), ("10-20 days", "1020 days"), ("B, A, C", "A, B, C"),
        ("Approved", "The request has yet to be approved."), ("Refund", "The refund was denied."),
        ("B", "Answer: B. C is also right."), ("yes", "Yes, if it were Monday. It is Tuesday."),
    ],
    "How much is it?": [
        ("5", "5%"), ("0.5%", "0.5"), ("5", "5+"), ("$5", "The total is 5 cents."), ("5", "The total is 5 lakh."),
        ("5", "The total is half of 5."), ("5", "The total is 5 and a half."), ("5 km", "The speed is 5 km/h."),
        ("2", "2m"), ("-3.14", "-3.1416"), ("5", "The answer is 5.\nThat fails the check, so it is 6."),
    ],
    "Which version fixed the bug?": [
        ("1.10", "1.1"), ("1.1", "It was fixed in version 1.10."), ("Python 3.10", "Python 3.1"),
        ("Python 3.1", "It was fixed in Python 3.10."), ("Windows 8", "It was fixed after Windows 8."),
    ],
    "When did the treaty begin?": [
        ("1945", "It began before 1945."), ("1945", "It began in 1945 BC."), ("1940", "It began in the 1940s."),
        ("5 March 2024", "03/05/2024"),
    ],
    "What does print(f(x)) show?": [("1.0", "1"), ("True", "true"), ("1000", "1,000"), ("a b", "a-b"), ("'a'", "a")],
    "What is the capital of France?": [
        ("Paris", "The capital is Lyon. Paris is the largest city."), ("Paris", "I doubt it is Paris."),
        ("Paris", "The capital moved from Paris to Lyon."), ("Paris", "The capital is Paris. No, it is Lyon."),
    ],
}
# fmt: on


@pytest.mark.parametrize("prompt", LOOKALIKES)
def test_a_reply_that_only_looks_like_the_reference_is_a_guess(prompt):
    pairs = LOOKALIKES[prompt]
    assert [pair for pair in pairs if not check(case(pair[0], prompt), Reply(text=pair[1])).unsure] == []


def test_only_a_person_may_lose_a_middle_name():
    def is_surely_right(prompt, reference, text):
        outcome = check(case(reference, prompt), Reply(text=text))
        return outcome.holds and not outcome.unsure

    assert is_surely_right("Who wrote it?", "Mary Wollstonecraft Shelley", "It was written by Mary Shelley.")
    assert not is_surely_right("Where is it?", "South West Africa", "It is in South Africa.")


@seed(1)
@given(st.text(min_size=1).filter(str.strip))
def test_identical_text_is_surely_right(text):
    outcome = check(case(text), Reply(text=text))
    assert (outcome.holds, outcome.unsure) == (True, False)


def test_the_question_gives_the_scale_and_makes_capitals_matter():
    assert holds("240", "It cost $240 million.", prompt="What did it cost, in millions?")
    assert holds("HELLO", "hello", prompt="What does print('hello'.upper()) show?") is False
    assert holds("POSITIVE", "positive", prompt="Label this review.")


def test_mathematics_is_compared_on_any_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(holds, "x^2+2x+1", r"\boxed{(x+1)^2}").result()


def test_the_detail_says_what_was_read():
    assert check(case("42"), Reply(text="The answer is 12.")).detail == "the final answer is 12"


def test_an_alias_does_not_overrule_an_answer_of_the_references_kind():
    assert holds("B", "Paris", aliases=("Paris",))
    assert holds("12", "13", aliases=("13",))
    assert holds("B", "C, which is near Paris.", aliases=("Paris",)) is False


@pytest.mark.parametrize(
    ("reference", "prompt"), [("9", "Name the largest of 2 and 7, then 9"), ("Rome", "Rome is big. Name that city.")]
)
def test_an_echo_of_the_prompt_is_no_answer(reference, prompt):
    assert holds(reference, prompt.upper(), prompt=prompt) is False
    assert holds(reference, f"{prompt}\n{reference}", prompt=prompt)


@pytest.mark.parametrize(
    ("reference", "text", "expected"),
    [
        ("42", "First take 42 and", None),
        ("42", "Answer: 42", None),
        ("42", "Answer: 42\nThis is beca", True),
        ("42", r"\boxed{41} beca", False),
        ("yes", "Yes, because it", True),
        ("yes", "Let me check whether", None),
        ("Rome", "The city is", None),
        ("Rome", "It is Rome. It was", True),
        ('{"a": 1}', '{"a": 1', None),
    ],
)
def test_a_reply_that_is_cut_off_before_its_answer_is_undecided(reference, text, expected):
    assert holds(reference, text, "cut_off") is expected


def test_a_pattern_overrides_the_rules():
    assert holds("1200", "sum=5 sum=1,200 Answer: 7", answer_pattern=r"sum=(\S+)")
    assert holds("5", "sum=5 sum=1,200", answer_pattern=r"sum=(\S+)") is False
    assert holds("5", "5", answer_pattern=r"sum=(\S+)") is False
    assert holds("5", "5 cats", answer_pattern=r"\d*")
    assert holds("5", "so the", "cut_off", answer_pattern=r"sum=(\S+)") is None


def test_a_pattern_that_times_out_decides_nothing(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.01)
    monkeypatch.setattr(patterns, "_timeouts", deque(maxlen=3))
    assert holds("5", "a" * 5000 + "!", answer_pattern=r"(a|aa)+$") is None


def test_a_bound_answers_only_a_question_that_asks_for_one():
    assert holds("1500", "It takes at most $1,500.", prompt="What is the most cash that it takes?")
    assert not holds("1500", "It takes at most $1,500.", prompt="How much cash is in it?")


def test_only_prose_is_long():
    prose = "You can return any item within thirty days of the day it was delivered."
    assert is_long(case(prose))
    assert is_long(case("您可以在收到商品后的三十天之内申请退货并获得全额退款"))
    short = ["北京", "The Hague", f"{prose}\n#### 30", rf"{prose} $\boxed{{30}}$.", f'{{"a": "{prose}"}}']
    assert not any(is_long(case(reference)) for reference in short)
    assert not is_long(case(prose, answer_pattern=".+"))


@pytest.mark.parametrize("text", ["2023-01-05", "2023-11-25", "1/2/2023", "5:30", "1.10.2", "007", "COVID-19", "3e8f2"])
def test_dates_times_versions_and_ids_are_no_numbers(text):
    assert list(find_numbers(text)) == []


@seed(1)
@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,}.00"]), st.integers(1, 999))
def test_a_number_matches_itself_and_no_other(value, style, step):
    for frame in ("{}", "It is {}.", "The answer is {}.", r"\boxed{{{}}}", "We get {} apples in 3 boxes [1]."):
        text = frame.format(style.format(value))
        assert holds(str(value), text)
        assert holds(str(value + step), text) is False


@seed(1)
@given(st.fractions(-1000, 1000, max_denominator=1000))
def test_respelling_keeps_the_value(value):
    assert parse_number(respell_numbers(str(value))).value == Fraction(value)


@seed(1)
@given(st.lists(st.sampled_from([text for texts in KINDS.values() for text in texts[0]]) | st.text(), max_size=4))
def test_a_reply_without_the_reference_is_wrong(parts):
    for reference in ("987654.321", "Ouagadougou", '{"z": 9}'):
        assert holds(reference, " ".join(parts)) is False


@pytest.mark.parametrize("unit", ["1", "1,", " ", "[", "\\boxed{", "the answer is ", "**1** ", "Rome, ", "\n", "#"])
def test_a_long_reply_takes_no_quadratic_time(unit):
    started = time.process_time()
    for reference in ("42", "yes", "B", "Rome", "[7]"):
        assert holds(reference, unit * (40_000 // len(unit))) is not None
    assert time.process_time() - started < 4


@pytest.mark.parametrize(("name", "accuracy"), [("0314", 0.840), ("0613", 0.502)])
def test_accuracy_on_gpt_4s_replies_about_primes(public_data, name, accuracy):
    with (public_data / f"drift/primes-gpt-4-{name}.csv").open(newline="") as file:
        right = [bool(holds(row["reference"], row["response"], prompt=row["prompt"])) for row in csv.DictReader(file)]
    assert sum(right) / len(right) == pytest.approx(accuracy, abs=0.02)
