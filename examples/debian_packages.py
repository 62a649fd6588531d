"""Turn Debian's package index into a table of names, descriptions and tags, for the tutorial.

Usage: apt-cache dumpavail | python debian_packages.py, which writes packages.tsv.gz.
"""

import gzip
import sys
from email import message_from_string

index = sys.stdin.buffer.read().decode("utf-8")
packages = [message_from_string(text) for text in index.strip().split("\n\n")]
with gzip.open("packages.tsv.gz", "wt", encoding="utf-8") as table:
    print("package", "description", "tags", sep="\t", file=table)
    for package in packages:
        fields = package["Package"], package["Description"], package.get("Tag", "").replace(",", "")
        print(*(" ".join(field.split()) for field in fields), sep="\t", file=table)
