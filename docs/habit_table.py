"""Write the table of PyTorch's habits into migrating.md. Run: python docs/habit_table.py"""

import re
from pathlib import Path

from tinygrad_edu.tensor.habits import HABITS

HEAD = "| PyTorch | write instead |\n| --- | --- |\n"
FORMS = {
    "tensor": "`t.{}`",
    "keyword": "`{}=`",
    "te": "`torch.{}`",
    "nn": "`nn.{}`",
    "model": "`model.{}`",
    "optim": "`optim.{}`",
}


def table():
    return HEAD + "".join(
        f"| {', '.join(map(FORMS[owner].format, names.split()))} | {instead} |\n"
        for owner, habits in HABITS.items()
        for names, instead in habits.items()
    )


if __name__ == "__main__":
    page = Path(__file__).with_name("migrating.md")
    old = page.read_text(encoding="utf-8")
    page.write_text(re.sub(re.escape(HEAD) + r"(\|.*\n)*", table(), old), encoding="utf-8")
