"""The least that a script can do through litellm: python litellm_loop.py BASE_URL CONCURRENCY"""

import asyncio
import csv
import json
import sys
from pathlib import Path

import litellm


async def work(cases, results, base):
    for case in cases:
        response = await litellm.acompletion(
            model="openai/bench", messages=[{"role": "user", "content": case["prompt"]}], api_base=base, max_retries=0
        )
        reply = response.choices[0].message.content
        print(json.dumps({"id": case["id"], "reply": reply, "refused": "can't help" in reply}), file=results)


async def main(base, concurrency):
    with Path("cases.csv").open() as source, Path("results.jsonl").open("w") as results:
        cases = csv.DictReader(source)
        await asyncio.gather(*(work(cases, results, base) for _ in range(int(concurrency))))


asyncio.run(main(*sys.argv[1:]))
