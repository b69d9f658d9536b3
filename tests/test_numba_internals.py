"""Each undocumented part of Numba that we use still does what we take it to do."""

import pickle

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.extending import lower_builtin

from entroscale._core import numba_internals as internals


def double(x):
    return 2 * x


def test_the_wrappers_and_the_reference_counts_are_left_out():
    callee = numba.njit(double, **internals.FROM_KERNELS)
    assert numba.njit(lambda x: callee(x), **internals.FROM_PYTHON)(4) == 8
    code = callee.inspect_llvm(callee.signatures[0])
    assert "cfunc" not in code
    assert "cpython" not in code
    name = callee.overloads[callee.signatures[0]].fndesc.mangled_name
    assert callee.overloads[callee.signatures[0]].library.get_pointer_to_function(name) == 0
    allocating = numba.njit(lambda: np.zeros(3), **internals.FROM_KERNELS)
    with pytest.raises(numba.NumbaError, match="NRT"):
        numba.njit(lambda: allocating())()


def test_the_options_are_read_back():
    assert internals.compile_options(numba.njit(double, fastmath={"nsz"}))["fastmath"] == {"nsz"}


def test_the_processors_features_are_signed_names():
    assert all(feature[0] in "+-" for feature in internals.cpu_features() if feature)


def test_a_store_is_given_machine_code_that_can_be_pickled_and_run():
    class Store(dict):
        def load(self, key):
            return pickle.loads(self[key[:2]]) if key[:2] in self else None

        def save(self, key, compiled):
            self[key[:2]] = internals.dumps(compiled)

    store, first, second = Store(), numba.njit(double), numba.njit(double)
    for dispatcher in first, second:
        internals.use_store(dispatcher, lambda folder: store)
        assert dispatcher(3) == 6
    assert (len(first.stats.cache_hits), len(second.stats.cache_hits)) == (0, 1)
    assert [signature for signature, _ in store] == [(numba.int64,)]


def test_compilation_is_announced():
    with internals.event.install_recorder("numba:compile") as recorder:
        numba.njit(double)(1)
    assert recorder.buffer


def test_a_template_types_a_call_into_llvm():
    def bit_count(x): ...

    class Typing(internals.AbstractTemplate):
        key = bit_count

        def generic(self, arguments, _):
            return numba.int64(*arguments)

    internals.infer_global(bit_count, numba.types.Function(Typing))

    @lower_builtin(bit_count, numba.int64)
    def generate(context, builder, signature, values):
        kind = ir.FunctionType(values[0].type, [values[0].type])
        function = internals.get_or_insert_function(builder.module, kind, "llvm.ctpop.i64")
        total = internals.alloca_once_value(builder, values[0].type(0))
        with internals.for_range(builder, values[0].type(2)):
            builder.store(builder.add(builder.load(total), builder.call(function, values)), total)
        return builder.load(total)

    assert numba.njit(lambda x: bit_count(x))(11) == 2 * 3
    assert internals.voidptr_t.is_pointer
