"""Methods of records, for compiled loops."""

from numba.extending import overload

from entroscale._core.compile import F
from entroscale._core.numba_internals import FROM_KERNELS


def dispatched(stub: F) -> F:
    """Make `stub(record, ...)` inline the method of that name of a named tuple, in compiled code.

    A loop is compiled and cached once for each class of record, and the record's fields stay
    arguments. The cache watches the stub's file, so the classes belong in that file.
    """
    inline = overload(stub, strict=False, jit_options={"forceinline": True, **FROM_KERNELS})
    inline(lambda record, *_: getattr(record.instance_class, stub.__name__))
    return stub
