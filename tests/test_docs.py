"""Runs the examples in README.md and docs/.

Each `python` block is a whole program, run in an empty folder; it may use `await` at the top level. A `text` block
that follows it with only blank lines between is its exact output. Each `toml` block is a config. To exempt a block,
put `fragment` after its language: a Python fragment is only compiled.
"""

import ast
import inspect
import re
import sys
import textwrap
import types
from pathlib import Path
from typing import NamedTuple

import anyio
import msgspec
import pytest

from yunicore import Config, Engine, Resource
from yunicore.model import config

ROOT = Path(__file__).resolve().parents[1]
FENCE = re.compile(r"^( *)```([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    line: int
    info: list[str]
    source: str
    output: str | None


def blocks_of(page, text):
    fences = list(FENCE.finditer(text))
    for fence, following in zip(fences, [*fences[1:], None]):
        has_output = following and following[2] == "text" and not text[fence.end() : following.start()].strip()
        output = textwrap.dedent(following[3]) if has_output else None
        yield Block(page, text.count("\n", 0, fence.start()) + 1, fence[2].split(), textwrap.dedent(fence[3]), output)


def each_block(*info):
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    blocks = [block for page in pages for block in blocks_of(str(page), page.read_text(encoding="utf-8"))]
    chosen = [block for block in blocks if block.info[: len(info)] == list(info)]
    return [pytest.param(block, id=f"{Path(block.page).name}:{block.line}") for block in chosen]


@pytest.mark.parametrize("block", each_block("python"))
def test_example_runs_and_prints_what_is_shown(block, tmp_path, monkeypatch, capsys, caplog):
    # The padding makes a traceback point at the line of the page.
    padded = "\n" * block.line + block.source
    code = compile(padded, block.page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if "fragment" in block.info:
        return
    monkeypatch.chdir(tmp_path)
    program = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", program)
    if code.co_flags & inspect.CO_COROUTINE:
        anyio.run(eval, code, vars(program))
    else:
        exec(code, vars(program))
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
    if block.output is not None:
        assert capsys.readouterr().out == block.output


@pytest.mark.parametrize("block", [each for each in each_block("toml") if "fragment" not in each.values[0].info])
def test_config_is_accepted(block, tmp_path):
    (tmp_path / "config.toml").write_text(block.source, encoding="utf-8")
    assert Engine(Config.load(tmp_path / "config.toml")).queues()


def test_the_reference_names_every_config_key():
    reference = (ROOT / "docs" / "config.md").read_text(encoding="utf-8")
    classes = [each for each in vars(config).values() if isinstance(each, type) and issubclass(each, msgspec.Struct)]
    assert {Config, Resource} < set(classes)
    assert [name for each in classes for name in each.__struct_fields__ if f"`{name}`" not in reference] == []


def test_only_an_adjacent_text_block_is_output():
    page = "```python\na\n```\n\n```text\nb\n```\n\n- item\n  ```python fragment\n  c\n  ```\nprose\n```text\nd\n```\n"
    assert [block[1:] for block in blocks_of("page", page) if block.info[0] == "python"] == [
        (1, ["python"], "a\n", "b\n"),
        (10, ["python", "fragment"], "c\n", None),
    ]
