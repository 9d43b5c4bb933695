"""Prints the least time that `tokenizers` takes to encode each workload, and a sum of the ids."""

import json
import sys
import time

from tokenizers import Tokenizer


def main() -> None:
    request = json.load(sys.stdin)
    results = []
    for texts in request["workloads"]:
        best = float("inf")
        for _ in range(request["runs"]):
            tokenizer = Tokenizer.from_file(request["file"])  # with an empty cache of words
            start = time.perf_counter()
            encodings = tokenizer.encode_batch_fast(texts)
            best = min(best, time.perf_counter() - start)
        results.append({"seconds": best, "sum": sum(sum(one.ids) for one in encodings)})
    json.dump(results, sys.stdout)


main()
