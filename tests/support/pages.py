"""The pages of the manual, and the examples in them."""

import re

from tests.support.parts import ROOT


def page(name):
    (found,) = ROOT.glob(f"docs/**/{name}")
    return found


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name).read_text(), re.DOTALL | re.MULTILINE)
