"""Matrices in text with several header rows, as from TCGA, or with none, as from the GDC."""

from dataclasses import replace
from itertools import chain, dropwhile

from cytowas import journal
from cytowas.errors import listing
from cytowas.io.annotation.cpg_ids import look_like_cpgs
from cytowas.io.text.delimited import TextTable, is_number, split


def is_headerless_sample(table: TextTable) -> bool:
    """Whether the table is a CpG and a value on each line, from the first."""
    if len(table.names) < 2 or any(any(row[2:]) for row in (table.names, *table.head)):
        return False
    return look_like_cpgs(table.names[:1]) and is_number(table.names[1])


def with_one_header(table: TextTable) -> TextTable:
    """The table with one name for each column, and only CpGs under them."""
    if is_headerless_sample(table):
        first = table.delimiter.join(f'"{cell}"' for cell in table.names) + "\n"
        names = ["cpg", "beta", *table.names[2:]]
        return replace(table, names=names, head=[table.names, *table.head], lines=chain([first], table.lines))
    start = next((at for at, row in enumerate(table.head) if _has_cpg(row)), 0)
    above, body = table.head[:start], table.head[start:]
    numeric = [at for at in range(len(table.names)) if start and all(is_number(row[at]) for row in body)]
    labels = [row for row in above if not all(is_number(row[at]) for at in numeric)]
    if not numeric or not (labels or all(row[at] == "" for row in above for at in numeric)):
        return table

    # The samples are named by the first row that tells the columns apart, or else by two rows together.
    joined = [[".".join(pair) for pair in zip(table.names, row, strict=False)] for row in labels]
    rows = [table.names, *(row[: len(table.names)] for row in labels), *joined]
    names = next((row for row in rows if len({row[at] for at in numeric} - {""}) == len(numeric)), table.names)
    if names is table.names:
        journal.note(f"Left out the rows of {table.path} above its CpGs: {listing(row[0] for row in above)}.")
    else:
        journal.note(
            f"{table.path} has several header rows. Named its columns {listing((names[i] for i in numeric), 3)}."
        )
    lines = dropwhile(lambda line: not _has_cpg(split(line, table.delimiter)), table.lines)
    return replace(table, names=names, head=body, lines=lines)


def _has_cpg(row: list[str]) -> bool:
    return any(look_like_cpgs([cell]) for cell in (*row[:3], row[-1]))
