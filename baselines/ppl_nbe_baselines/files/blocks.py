"""Cutting a BIF or NET file into its blocks: `heading { statement; statement; }`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ppl_nbe.errors import InputError

_QUOTED = r'(?P<quoted>"(?P<text>(?:[^"\\]|\\.)*+)")'
_COMMENT = r"/\*.*?\*/|//[^\n]*"
_UNCLOSED = r'(?P<unclosed>"|/\*)'


class Block(NamedTuple):
    """A block's first line, and its text with single spaces."""

    line: int
    heading: str
    statements: list[str]


class BlockFile:
    """A file's blocks, with no comments, and with a plain word standing in for each quoted text.

    Examples:
        >>> file = BlockFile('node a { % a comment }\\n states = ("very low" "high"); }', "%")
        >>> file.blocks
        [Block(line=1, heading='node a', statements=['states = ( ~0~ ~1~ )'])]
        >>> file.labels("~0~ ~1~")
        ['very low', 'high']
    """

    def __init__(self, text: str, line_comment: str = "//"):
        self._words: dict[str, str] = {}
        pattern = rf"{_QUOTED}|{_COMMENT}|{re.escape(line_comment)}[^\n]*|{_UNCLOSED}"
        plain = re.sub(pattern, self._replace, text, flags=re.DOTALL)
        self._texts = {word: text for text, word in self._words.items()}
        self.blocks = list(_blocks(plain))

    def unquoted(self, word: str) -> str:
        return self._texts.get(word.strip(), word.strip())

    def labels(self, text: str) -> list[str]:
        """A list of labels, which commas or else spaces keep apart."""
        return [self.unquoted(w) for w in text.split("," if "," in text else None) if w.strip()]

    def _replace(self, match: re.Match[str]) -> str:
        if match["unclosed"]:
            line = match.string.count("\n", 0, match.start()) + 1
            raise InputError(f"line {line}: {match[0]} is never closed")
        word = ""
        if match["quoted"]:
            word = self._words.setdefault(match["text"], f"~{len(self._words)}~")
        return f" {word} " + "\n" * match[0].count("\n")


def _blocks(text: str) -> Iterator[Block]:
    depth, start, opening, line = 0, 0, 0, 1

    def first_line(heading: str) -> int:
        return line + heading.count("\n", 0, len(heading) - len(heading.lstrip("; \t\n")))

    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth < 0:
            break
        if depth == 1 and brace[0] == "{":
            opening = brace.start()
        elif depth == 0:
            heading, body = text[start:opening], text[opening + 1 : brace.start()]
            statements = filter(None, map(str.strip, " ".join(body.split()).split(";")))
            yield Block(
                first_line(heading), " ".join(heading.split()).lstrip("; "), list(statements)
            )
            line += text.count("\n", start, brace.end())
            start = brace.end()
    if rest := text[start:].replace(";", " ").strip():
        raise InputError(
            f"line {first_line(text[start:])}: {rest.splitlines()[0][:40]!r} does not begin a "
            "complete block; is a brace missing, or the file cut short?"
        )
