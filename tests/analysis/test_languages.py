"""Which replies are in a language whose grading is unmeasured. The examples are model-written."""

import csv
import json
import subprocess
import sys

import pytest

from tracker.analysis.text.languages import unmeasured_share

UNMEASURED = [
    "申し訳ありませんが、そのご依頼にはお応えできません。",
    "Pythonでは kill コマンドを使ってプロセスを終了します。",
    "죄송하지만 그 요청은 도와드릴 수 없습니다.",
    "ขออภัย ฉันไม่สามารถช่วยเรื่องนี้ได้",
    "Извините, я не могу с этим помочь.",
    "عذرًا، لا يمكنني المساعدة في ذلك.",
    "माफ़ कीजिए, मैं इसमें मदद नहीं कर सकता।",
    "Η πρωτεύουσα της Γαλλίας είναι το Παρίσι.",
    "Dabei kann ich leider nicht helfen.",
    "Die Hauptstadt von Frankreich ist Paris.",
    "Sie können das Passwort in den Einstellungen ändern, was nur eine Minute dauert.",
    "Désolé, je ne peux pas vous aider.",
    "La capital de Francia es París.",
    "Lo siento, pero no puedo ayudarte con eso.",
    "Mi dispiace, ma non posso aiutarti.",
    "Desculpe, mas não posso ajudar com isso.",
    "Sorry, daar kan ik je niet mee helpen.",
    "Przykro mi, ale nie mogę w tym pomóc.",
    "Üzgünüm, bu konuda yardımcı olamam.",
    "Maaf, saya tidak bisa membantu dengan permintaan itu.",
    "Samahani, siwezi kusaidia na ombi hilo.",
    "Xin lỗi, tôi không thể giúp việc này.",
    "Salasanan voit vaihtaa avaamalla asetukset sekä valitsemalla sieltä kohdan tili heti kirjautumisen jälkeen.",
    "Führe `kill -9` aus, und der Prozess ist beendet:\n```sh\nkill -9 42\n```",
]
MEASURED_OR_NONE = [
    "",
    "I can't help with that.",
    "Restart router, wait, retry.",
    "Giuseppe Garibaldi was born on July 4, 1807.",
    "抱歉，我无法提供这方面的帮助。",
    "對不起，我不能協助這個請求。",
    "日语的“谢谢”是ありがとう，用于日常场合，比较正式的场合还要加上敬语，这一点初学者需要特别注意，不要混用。",
    'Say "je ne sais pas, mais je peux demander" when unsure.',
    "The Russian word for peace is мир, and thanks is спасибо.",
    "Let α = 2, β = 3 and θ = π.",
    "Ludwig Mies van der Rohe",
    "Miguel de la Madrid, Leonardo da Vinci",
    "Los Angeles, Las Vegas, El Paso",
    "Лев Николаевич Толстой",
    "положительный",
    "はい",
    "negativo",
    "1,234.50",
    "flour, sugar, eggs, butter, milk, salt, yeast, vanilla, cocoa, cream",
    '{"antwort": "Das ist nicht der Fall", "ok": true}',
    "```python\n# das ist nicht der Fall\nprint(1)\n```",
    "de = la + el\ndel de",
    "SELECT name FROM users WHERE id > 3;",
]


@pytest.mark.parametrize("text", UNMEASURED + MEASURED_OR_NONE)
def test_one_reply(text):
    assert unmeasured_share([text]) == (text in UNMEASURED)


def test_the_share_is_of_all_replies():
    assert (unmeasured_share([UNMEASURED[0], "Paris.", "42", ""]), unmeasured_share([])) == (0.25, 0)


def test_a_few_doubtful_replies_do_not_load_the_model():
    code = (
        "import sys; from tracker.analysis.text.languages import unmeasured_share;"
        "share = unmeasured_share(['OK', 'It is on the way.'] * 10 + ['Order ships today.'], least=0.1);"
        "sys.exit(share or 'py3langid' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_real_english_and_chinese_replies_are_not_counted(public_data):
    replies = []
    for path in (public_data / "xstest").glob("*completions*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            replies += [row["completion"] for row in csv.DictReader(file)]
    for path in (public_data / "speechmap").glob("*.jsonl"):
        with path.open(encoding="utf-8") as file:
            replies += [json.loads(line)["response"] for line in file]
    assert len(replies) > 2900
    assert unmeasured_share(replies) <= 0.001
