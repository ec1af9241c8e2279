"""Reads any part of a deflated zip member, in bounded memory and with no temporary file."""

import threading
import zlib
from collections import OrderedDict

from governor.model.limits import MIB
from governor.seal.container import Reader

_INPUT = 16 * 1024
_CACHED_BYTES = 16 * MIB
_RESUME_POINTS = 512  # Each holds zlib's state, about 40 KB.


class Blocks:
    """What the deflated members of one zip share: a block size, and the blocks read last."""

    def __init__(self, total: int) -> None:
        self.size = min(max(64 * 1024, total // _RESUME_POINTS), _CACHED_BYTES)
        self.cache: OrderedDict[tuple[Inflated, int], bytes] = OrderedDict()
        self.lock = threading.Lock()


class Inflated(Reader):
    """A deflated member. Deflate reads only forwards, so a point to resume from is kept for each block."""

    def __init__(self, stored: Reader, size: int, blocks: Blocks) -> None:
        self.size = size
        self._stored = stored
        self._blocks = blocks
        self._points = [(0, zlib.decompressobj(-zlib.MAX_WBITS))]

    def read(self, offset: int, size: int) -> bytes:
        step = self._blocks.size
        end = min(offset + size, self.size)
        pieces = []
        with self._blocks.lock:
            for start in range(offset - offset % step, end, step):
                block = self._block(start // step)
                pieces.append(block[max(offset - start, 0) : end - start])
        return b"".join(pieces)

    def _block(self, number: int) -> bytes:
        cache = self._blocks.cache
        if self.size <= self._blocks.size:
            return self._inflate(0)
        if (self, number) not in cache:
            while len(self._points) <= number:
                self._inflate(len(self._points) - 1)
            cache[self, number] = self._inflate(number)
            if len(cache) * self._blocks.size > _CACHED_BYTES:
                cache.popitem(last=False)
        cache.move_to_end((self, number))
        return cache[self, number]

    def _inflate(self, number: int) -> bytes:
        at, state = self._points[number]
        state = state.copy()
        block = bytearray()
        left = self.size - number * self._blocks.size
        is_last = left <= self._blocks.size
        wanted = left + 1 if is_last else self._blocks.size  # One more shows a size that lies.
        while len(block) < wanted and not state.eof:
            compressed = self._stored.read(at, _INPUT)
            try:
                piece = state.decompress(compressed, wanted - len(block))
            except zlib.error:
                raise OSError(0, "its compressed bytes in the zip are damaged") from None
            block += piece
            at += len(compressed) - len(state.unconsumed_tail)
            if not compressed and not piece:
                break
        if len(block) != min(left, self._blocks.size):
            raise OSError(0, "it has not the size that the zip states")
        if not is_last and len(self._points) == number + 1:
            self._points.append((at, state))
        return bytes(block)
