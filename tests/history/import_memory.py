"""Measures an import of generated transcripts: `python -m tests.history.import_memory`."""

import argparse
import sys
import tempfile

from tests.history.peaks import peak_megabytes
from tests.history.transcripts import START, Transcript
from tests.support.daemon import Sandbox

TARGET_MEGABYTES = 150


def generate(home, total_bytes, file_bytes, result_bytes):
    calls = written = 0
    while written < total_bytes:
        talk = Transcript(f"session-{written}", now=START + calls * 3)
        with talk.save(home).open("ab") as file:
            while file.tell() < file_bytes:
                talk.prompt().load(f"skill-{calls % 97}")
                for _ in range(9):
                    result = {"type": "tool_result", "content": "x" * result_bytes}
                    talk.reply(tools=[{"name": "Bash"}]).row("user", {"content": [result]})
                file.write(talk.encoded())
                talk.rows.clear()
                calls += 10
            written += file.tell()
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--file-megabytes", type=float, default=2)
    parser.add_argument("--result-bytes", type=int, default=4000, help="of each tool result")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(folder)
        sizes = (args.megabytes * 10**6, args.file_megabytes * 10**6, args.result_bytes)
        print(f"{generate(box.home, *sizes):,} calls generated")
        # The second finds everything counted.
        peaks = [peak_megabytes(box, "import", "claude-code") for _ in range(2)]
    return max(peaks) >= TARGET_MEGABYTES


if __name__ == "__main__":
    sys.exit(main())
