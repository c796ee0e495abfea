"""similarity.py FOLDER: writes the CodeBLEU of its `patched` against its `reference`, to its `report.json`."""

import json
import sys
from pathlib import Path

from codebleu import calc_codebleu


def main(folder: Path) -> None:
    reference, patched = ((folder / name).read_text(errors="replace") for name in ("reference", "patched"))
    scores = calc_codebleu([reference], [patched], "java")
    print(scores)
    (folder / "report.json").write_text(json.dumps(scores))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
