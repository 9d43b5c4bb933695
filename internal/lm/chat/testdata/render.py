"""Prints what transformers makes of some chats under each chat template in TRL's package."""

import datetime
import importlib.metadata
import json
import pathlib
import sys
import unittest.mock

import jinja2

sys.modules["torch"] = None  # it is slow to import, and templates do not need it

from transformers.utils.chat_template_utils import render_jinja_template


def render(source: str, chat: str, prompt: bool) -> str | None:
    """Returns None if the template refuses the chat."""
    row = json.loads(chat)
    try:
        texts, _ = render_jinja_template(
            [row["messages"]],
            tools=row.get("tools"),
            chat_template=source,
            add_generation_prompt=prompt,
            bos_token="<|bos|>",
            eos_token="<|end|>",
        )
    except (jinja2.TemplateError, TypeError):
        return None
    return str(texts[0])


def main() -> None:
    chats = pathlib.Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    folder = pathlib.Path(str(importlib.metadata.distribution("trl").locate_file("trl/chat_templates")))
    clock = unittest.mock.patch("transformers.utils.chat_template_utils.datetime").start()
    clock.now.return_value = datetime.date(2024, 7, 26)
    results = {}
    for path in sorted(folder.glob("*.jinja")):
        source = path.read_text(encoding="utf-8")
        texts = [[render(source, chat, prompt) for prompt in (False, True)] for chat in chats]
        results[path.stem] = {"source": source, "texts": texts}
    json.dump(results, sys.stdout)


main()
