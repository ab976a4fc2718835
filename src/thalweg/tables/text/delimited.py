"""Tables in text files: the first lines decide the layout, and the rest stream in blocks."""

import gzip
import itertools
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from thalweg.errors import InputError
from thalweg.native.threads import thread_count
from thalweg.tables.conventions.layout import HEAD_LINES, TAIL_LINES
from thalweg.tables.table import Batch, Options, Origin, Selection, Sought, Table
from thalweg.tables.text.dialects import choose
from thalweg.tables.text.parsing import Block, BlockParser, Parsed

BLOCK_CHARACTERS = 1 << 22
MAX_LINE_CHARACTERS = 1 << 24

_HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 1 << 17, 30
_MOST_THREADS = 8  # each holds a block, and one thread must feed them all


class Delimited(Table):
    def __init__(self, path: Path, sought: Sought, options: Options) -> None:
        options.refuse(f"a text file, as {path.name} is", "sheet")
        self._path, self._options = path, options
        lines: list[str] = []
        with self._opened() as stream:
            size = 0
            while (len(lines) < HEAD_LINES and size < _HEAD_CHARACTERS) or (
                len(lines) < _FEWEST_HEAD_LINES and size < MAX_LINE_CHARACTERS
            ):
                if not (line := self._line(stream)):
                    break
                if "\0" in line and not lines:
                    raise UnicodeError
                lines.append(line.removesuffix("\n"))
                size += len(line)
        found = choose(lines, sought, Origin("line", path.name))
        self._dialect, self._layout = found.dialect, found.layout
        self._layout.check(found.head)
        super().__init__(self._layout.names, notes=self._layout.notes, in_memory=False)

    @contextmanager
    def _opened(self) -> Iterator[IO[str]]:
        name, encoding = self._path.name, self._options.encoding
        packed = ".gz" in (self._path.suffix.lower(), self._path.resolve().suffix.lower())
        opener: Any = gzip.open if packed else open
        try:
            with opener(self._path, "rt", encoding=encoding or "utf-8") as stream:
                if stream.read(1) != "\ufeff":
                    stream.seek(0)
                yield stream
        except UnicodeError:
            raise InputError(
                f"{name} is not {encoding or 'UTF-8'} text; give its encoding, as"
                ' encoding="cp1252" or "utf-16" (--encoding), or save it as "CSV UTF-8"'
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {name}: {error}") from None

    def _line(self, stream: IO[str]) -> str:
        if len(line := stream.readline(MAX_LINE_CHARACTERS)) == MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self._path.name} has a line of over {len(line):,} characters, the limit"
            )
        return line

    def _blocks(self) -> Iterator[Block]:
        """The last block is the closing lines alone, since they are looked at one by one."""
        with self._opened() as stream:
            deque(itertools.islice(stream, self._layout.start - 1), maxlen=0)
            first, held, filler = (
                self._layout.start,
                b"",
                f' \t\n"{self._dialect.separator}'.encode(),
            )
            while True:
                pieces = [stream.read(BLOCK_CHARACTERS // 16).encode() for _ in range(16)]
                data = b"".join([held, *pieces, self._line(stream).encode()])
                if not pieces[0]:
                    break
                cut = max(len(data) - _HEAD_CHARACTERS, 0)
                cut += len(data[cut:].rstrip(filler))  # empty rows may follow a total
                for _ in range(TAIL_LINES):
                    cut = max(data.rfind(b"\n", 0, cut), 0)
                data, held = data[: cut and cut + 1], data[cut and cut + 1 :]
                if count := int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))):
                    yield Block(data, first, count)
                    first += count
        data += b"\n" * (data[-1:] not in b"\n")
        yield Block(data, first, data.count(b"\n"), last=True)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        parse = BlockParser(self._dialect, self._layout, selection, self._options.decimal)
        size, done = self._path.stat().st_size, 0
        above, unfinished = self._layout.above, None
        for block, parsed in _ahead(parse, self._blocks()):
            if unfinished:  # a quoted cell lay across the cut, so this block began inside it
                batch, unfinished = parse(unfinished.joined(block))
            else:
                batch, unfinished = parsed.result()
            done += len(block.data)
            batch.left_out, batch.done, above = batch.left_out + above, done / size, Counter()
            yield batch


def _ahead(parse: BlockParser, blocks: Iterator[Block]) -> Iterator[tuple[Block, Future[Parsed]]]:
    """Each block in turn, while threads parse the next few."""
    threads = min(thread_count(), _MOST_THREADS)
    waiting: deque[tuple[Block, Future[Parsed]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            waiting.append((block, pool.submit(parse, block)))
            if len(waiting) > threads:
                yield waiting.popleft()
        yield from waiting
