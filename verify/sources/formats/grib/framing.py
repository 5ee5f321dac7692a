"""Location of the byte ranges of each field in a GRIB file.

ecCodes is not used for framing, because it reads every field to find the next, cannot seek to the second
field of a message (NCEP packs u with v), and accepts a truncated file without an error.
"""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

END_MARKER, GZIP_MAGIC = b"7777", b"\x1f\x8b"
EMPTY_DATA_SECTIONS = b"\0\0\0\x06\x06\xff\0\0\0\x05\x07"  # GRIB 2's sections 6 and 7, empty
PREVIOUS_BITMAP_INDICATOR = 254
SEARCH_BLOCK_BYTES = 4096
# The offset in section 4 of the end time of the statistical period, for the templates 4.8 and 4.11.
PERIOD_END_OFFSETS = {8: 34, 11: 37}

# The offset and length of each part of the file that belongs to one field.
ByteRanges = tuple[tuple[int, int], ...]


@contextmanager
def open_grib(path: str) -> Iterator[IO[bytes]]:
    """Open a GRIB file, and decompress it if it is gzipped, as MRMS files are."""
    with Path(path).open("rb") as file:
        yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == GZIP_MAGIC else file


def _read_exact_bytes(file: IO[bytes], start: int, length: int) -> bytes:
    file.seek(start)
    content = file.read(length)
    if len(content) < length:
        raise ValueError("the file ends within a message")
    return content


def read_message_bytes(file: IO[bytes], byte_ranges: ByteRanges, extra_sections: bytes = b"") -> bytes:
    """Assemble a single-field message from `byte_ranges`, followed in GRIB 2 by `extra_sections`."""
    parts = [_read_exact_bytes(file, *byte_range) for byte_range in byte_ranges]
    if len(parts) == 1:  # GRIB 1
        return parts[0]
    body = [*parts[1:], extra_sections, END_MARKER]
    return b"".join([parts[0][:8], (16 + sum(map(len, body))).to_bytes(8), *body])


def iter_fields(file: IO[bytes]) -> Iterator[tuple[ByteRanges, bytes]]:
    """Yield each field's byte ranges and a message with its headers. A GRIB 2 message has no data."""
    start = 0
    while True:
        file.seek(start)
        block = file.read(SEARCH_BLOCK_BYTES)
        marker_offset = block.find(b"GRIB")
        # Padding or a bulletin header can lie between messages. An end marker there indicates damage.
        if END_MARKER in (block if marker_offset < 0 else block[:marker_offset]):
            raise ValueError(f"a message after byte {start:,} has no start marker")
        if marker_offset < 0:
            if len(block) < SEARCH_BLOCK_BYTES:
                return
            start += len(block) - 3
            continue
        start += marker_offset
        header = _read_exact_bytes(file, start, 16)
        if header[7] not in (1, 2):
            start += 4
            continue
        length = int.from_bytes(header[8:]) if header[7] == 2 else _read_grib1_length(file, start, header)
        if _read_exact_bytes(file, start + length - 4, 4) != END_MARKER:
            raise ValueError(f"the message at byte {start:,} is damaged")
        if header[7] == 1:
            yield ((start, length),), _read_exact_bytes(file, start, length)
        else:
            for byte_ranges in _iter_grib2_fields(file, start, length):
                yield byte_ranges, read_message_bytes(file, byte_ranges[:-2], EMPTY_DATA_SECTIONS)
        start += length


def _read_grib1_length(file: IO[bytes], start: int, header: bytes) -> int:
    """Return the message length in bytes.

    ECMWF encodes a length over 8 MB in units of 120 bytes, with the remainder in the data section.
    """
    length = int.from_bytes(header[4:7])
    if length < 2**23:
        return length
    offset = start + 8
    for _ in range(1 + (header[15] >> 6).bit_count()):  # product, and grid and bitmap if present
        offset += int.from_bytes(_read_exact_bytes(file, offset, 3))
    remainder = int.from_bytes(_read_exact_bytes(file, offset, 3))
    return (length - 2**23) * 120 - remainder + 4 if remainder < 120 else length


def _iter_grib2_fields(file: IO[bytes], start: int, length: int) -> Iterator[ByteRanges]:
    """Yield each field's sections. A section applies until another with the same number replaces it."""
    sections, offset, bitmap = {0: (start, 16)}, start + 16, None
    while offset < start + length - 4:
        header = _read_exact_bytes(file, offset, 6)
        size, section_number = int.from_bytes(header[:4]), header[4]
        if size < 5 or not 1 <= section_number <= 7 or offset + size > start + length - 4:
            raise ValueError(f"the message at byte {start:,} is damaged")
        sections[section_number] = (offset, size)
        if section_number == 6 and header[5] == 0:
            bitmap = (offset, size)
        elif section_number == 6 and header[5] == PREVIOUS_BITMAP_INDICATOR and bitmap:
            sections[6] = bitmap
        elif section_number == 7:
            yield tuple(sections[section_number] for section_number in sorted(sections))
        offset += size


def split_date(message: bytes) -> tuple[bytes, bytes]:
    """Split a single-field message into its date bytes and its other header bytes, without the packing."""
    if message[7] == 1:
        end = 8 + int.from_bytes(message[8:11])
        end += int.from_bytes(message[end : end + 3]) * (message[15] >> 7)  # the grid, if there is one
        return message[20:25] + message[32:33], message[7:20] + message[25:32] + message[33:end]
    offset = 16
    while message[offset + 4] < 4:
        offset += int.from_bytes(message[offset : offset + 4])
    product = message[offset : offset + int.from_bytes(message[offset : offset + 4])]
    if end := PERIOD_END_OFFSETS.get(int.from_bytes(product[7:9]), 0):
        product = product[:end] + product[end + 7 :]
    return message[28:35], message[6:8] + message[16:28] + message[35:offset] + product
