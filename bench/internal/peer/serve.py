"""Loads a peer's script, and answers requests about it: one line of JSON for each."""

import gc
import itertools
import json
import os
import runpy
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any


class Server:
    def __init__(self, path: str) -> None:
        self.script = runpy.run_path(path, run_name="peer")
        self.sync: Callable[[], object] = self.script.get("sync", lambda: None)
        self.case = -1
        self.work: Callable[[], object] = lambda: None

    def answer(self, request: dict[str, Any]) -> object:
        if request["peak"]:
            return self.peak()
        function, args = self.script[request["function"]], request["args"] or []
        if request["case"] == 0:
            return function(*args)
        if request["case"] != self.case:
            self.work = lambda: None  # free the last case's memory first
            gc.collect()
            self.work, self.case = function(*args), request["case"]
        return self.time(request["repeats"])

    def time(self, repeats: int) -> float:
        self.sync()
        start = time.perf_counter()
        for _ in range(repeats):
            self.work()
        self.sync()
        return time.perf_counter() - start

    def peak(self) -> int:
        import torch  # not every peer has it

        if torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats()
            self.work()
            return torch.cuda.max_memory_allocated()
        with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
            self.work()
        assert profile is not None and profile.kineto_results is not None
        events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
        totals = itertools.accumulate(e.nbytes() for e in sorted(events, key=lambda e: e.start_ns()))
        return int(sum(t.nbytes for t in self.script["held"]()) + max(totals))


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print must not be taken for a reply
    server = Server(sys.argv[1])
    for line in sys.stdin:
        try:
            reply = {"result": server.answer(json.loads(line))}
        except Exception:  # noqa: BLE001 - the caller gets the whole story
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), file=replies, flush=True)


main()
