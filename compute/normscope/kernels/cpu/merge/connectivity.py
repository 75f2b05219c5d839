"""Whether a voxel can leave its region without cutting that in two."""

from numba import uintp

from normscope.formats import Array
from normscope.kernels.cpu.jit import inline

# The 3 x 3 x 3 voxels around one are the bits x + 3y + 9z of an integer.
_FACES = sum(1 << bit for bit in (4, 10, 12, 14, 16, 22))
_CENTRE = 1 << 13
_BEFORE_LAST_X = sum(1 << bit for bit in range(27) if bit % 3 < 2)
_BEFORE_LAST_Y = sum(1 << bit for bit in range(27) if bit // 3 % 3 < 2)


@inline
def _grown(cube: int) -> int:
    """Return the voxels of a cube, and those that share a face with them."""
    along_x = (cube & _BEFORE_LAST_X) << 1 | cube >> 1 & _BEFORE_LAST_X
    along_y = (cube & _BEFORE_LAST_Y) << 3 | cube >> 3 & _BEFORE_LAST_Y
    return cube | along_x | along_y | cube << 9 | cube >> 9


@inline
def voxel_may_leave(labels: Array, voxel: int, row: int, plane: int) -> bool:
    """Return whether a voxel's region stays one piece without it, as far as its cube shows."""
    label = labels[uintp(voxel)]
    cube = 0
    for z in range(3):
        for y in range(3):
            start = voxel + (z - 1) * plane + (y - 1) * row - 1
            for x in range(3):
                cube |= int(labels[uintp(start + x)] == label) << (x + 3 * y + 9 * z)
    cube &= ~_CENTRE
    faces = cube & _FACES
    reached = faces & -faces
    before = 0
    while reached != before:
        before = reached
        reached = _grown(_grown(reached) & cube) & cube
    return faces != 0 and reached & faces == faces
