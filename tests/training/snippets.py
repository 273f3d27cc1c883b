"""The Python snippets of the pages on training, by the heading that each stands under."""

import re

from support import ROOT

SNIPPETS = {}
for page in "training.md", "packing.md":
    for section in (ROOT / "docs" / page).read_text().split("\n## "):
        if found := re.findall(r"```python\n(.*?)```", section, re.S):
            SNIPPETS[section.partition("\n")[0]] = found
