"""Positions on the map and the forces on them, in float32, padded with zeros to whole vectors."""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from entroscale._core.arrays import padded_zeros
from entroscale._core.simd import LANES, Vector
from entroscale._core.typing import Array, Floats

MOST_NARROW_DIMS = 8


class MapPoints(NamedTuple):
    """Points, laid out for the compiled loops.

    Attributes:
        planes: One row for each coordinate. A map of one dimension has a second row of zeros.
        pairs: Each point's first two coordinates in 64 bits, so that one load fetches both.
        rows: The points again, one a row, if they have over `MOST_NARROW_DIMS` coordinates. A
            neighbour is then a few cache lines, and not one in each plane.
        axes: The planes' numbers. A tuple's length is part of its type, so loops over it unroll.
    """

    planes: Array
    pairs: Array
    rows: Array
    n: int
    n_dims: int
    axes: tuple[int, ...]

    @classmethod
    def at(cls, positions: Array) -> Self:
        n, n_dims = positions.shape
        planes = padded_zeros(max(2, n_dims), n)
        planes[:n_dims, :n] = positions.T
        pairs = np.ascontiguousarray(planes[:2].T).view(np.int64).ravel()
        width = n_dims if n_dims > MOST_NARROW_DIMS else 0
        rows = padded_zeros(planes.shape[1], width)
        rows[:n, :width] = positions[:, :width]
        return cls(planes, pairs, rows, n, n_dims, tuple(range(len(planes))))

    def positions(self) -> Floats:
        """Give the points as rows."""
        return self.planes[: self.n_dims, : self.n].T.astype(np.float64, order="C")


class Forces(NamedTuple):
    """The pull and the push on each point, as planes, and its density: the kernel's sum there.

    Where the light edges are summed apart, `light` is what they add to the pull.
    """

    pull: Array
    light: Array
    push: Array
    density: Array

    @classmethod
    def on(cls, points: MapPoints) -> Self:
        pull, light, push = (padded_zeros(*points.planes.shape) for _ in range(3))
        return cls(pull, light, push, padded_zeros(1, points.n)[0])


@intrinsic  # type: ignore[untyped-decorator]
def gather_pairs(_: Any, pairs: Any, words: Any, at: Any, mask: Any) -> Any:
    """`gather_pairs(pairs, words, at, mask)`: x and y of the points in the low bits of some words.

    `simd.gather` would take each number out of a vector, and hold more pairs at once than AVX2 has
    registers. Here they are read one by one, and joined as they come.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, numbers = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:2], values, strict=False)
        )
        lane, pair = ir.IntType(32), ir.VectorType(ir.FloatType(), 2)
        mask = context.cast(builder, values[3], signature.args[3], signature.args[1].dtype)

        def shuffle(a: Any, b: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(lane, len(lanes)), lanes))

        def joined(*lanes: int) -> Any:
            if (half := len(lanes) // 2) > 0:
                a, b = joined(*lanes[:half]), joined(*lanes[half:])
                return shuffle(a, b, list(range(2 * len(lanes))))
            word = builder.load(
                builder.gep(numbers, [builder.add(values[2], values[2].type(*lanes))])
            )
            address = builder.gep(table, [builder.and_(word, mask)])
            return builder.load(builder.bitcast(address, pair.as_pointer()), align=8)

        def eight(first: int) -> list[Any]:
            # In this order one instruction, which works within halves, parts x from y.
            a, b = (joined(*(first + at + each for each in (0, 1, 4, 5))) for at in (0, 2))
            return [
                shuffle(a, b, [at + axis for at in (0, 2, 8, 10, 4, 6, 12, 14)]) for axis in (0, 1)
            ]

        axes = [shuffle(a, b, list(range(LANES))) for a, b in zip(eight(0), eight(8), strict=True)]
        return context.make_tuple(builder, signature.return_type, axes)

    return types.UniTuple(Vector(types.float32), 2)(pairs, words, types.intp, mask), generate
