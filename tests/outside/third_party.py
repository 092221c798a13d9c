"""Asks the Todo cases through apparitor's AuthZEN client, and prints how many were answered right."""

import asyncio
import json
import sys
from pathlib import Path

from apparitor.client import AuthZENClient
from apparitor.config import ScannerConfig
from apparitor.models import BatchEvaluationRequest, EvaluationRequest


async def main(url, key, path):
    cases, right = json.loads(Path(path).read_text()), 0
    headers = {"Authorization": f"Bearer {key}"}
    config = ScannerConfig(
        pdp_url=url,
        allow_insecure_pdp=True,
        default_headers=headers,
        request_budget_s=60,
        read_timeout_s=60,
    )
    async with AuthZENClient(config) as client:
        for case in cases["evaluation"]:
            answer = await client.evaluate(
                EvaluationRequest.model_validate(case["request"])
            )
            right += answer.decision == case["expected"]
        for case in cases["evaluations"]:
            answer = await client.evaluate_batch(
                BatchEvaluationRequest.model_validate(case["request"])
            )
            right += [
                {"decision": item.decision} for item in answer.evaluations
            ] == case["expected"]
    print(right)


asyncio.run(main(*sys.argv[1:]))
