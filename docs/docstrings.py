"""A Griffe extension that turns the sections of our docstrings into Markdown.

They describe related arguments together, as in `chains, warmup`. Griffe's own numpydoc parser would give them all
the type and the default of the first.
"""

import re

import griffe


class SectionsAsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring is None:
            return
        summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", obj.docstring.value, flags=re.MULTILINE)
        for title, body in zip(sections[::2], sections[1::2], strict=True):
            definitions = re.sub(r"^(\S.*)\n {4}", r"\n`\1`\n:   ", body, flags=re.MULTILINE)
            summary += f"**{title}**\n\n{definitions}"
        obj.docstring.value = summary
