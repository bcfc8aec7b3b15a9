"""`compile`, and what a compiled function does when no trace takes a call."""

from __future__ import annotations

import inspect
import operator
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, get_args, overload

from shapeguard import _C, marks
from shapeguard.cache import advice
from shapeguard.cache.failed_calls import DECLINED, with_deferred_stores
from shapeguard.cache.history import AUTOMATIC_MARKS, AutomaticPolicy, History
from shapeguard.cache.mark_detector import Axis, MarkDetector, marked_axes
from shapeguard.cache.module import CompiledModule, module_around
from shapeguard.capture.hooks import hooks
from shapeguard.capture.workers import OtherThreadError
from shapeguard.contracts.dynamo import uncompiled, wrap_like
from shapeguard.errors import DataDependentError, UnsupportedError
from shapeguard.failures import Failure
from shapeguard.graph.recorder import active
from shapeguard.inputs import Expectation, RealArray
from shapeguard.locks import ForkSafeLock
from shapeguard.regions import Plan
from shapeguard.tracer import Recording, TracedProgram, record
from shapeguard.tracer.calls import bind_call, is_module, name_of
from shapeguard.tracer.program import GraphCode
from shapeguard.tracer.recording import LEFT_UNDONE

Function: TypeAlias = Callable[..., Any]
Compiler: TypeAlias = Literal["inductor", "aot_eager"]
Backend: TypeAlias = Callable[[TracedProgram, list[Any]], Function] | Compiler
MarkAs: TypeAlias = Literal["dynamic", "unbacked", "oblivious"]


class Options(NamedTuple):
    backend: Backend | None
    dynamic: bool | None
    mark_as: str
    recompile_limit: int
    on_guard_failure: Callable[[str], object] | None


@dataclass
class _CacheState:
    """All that a compiled function has learned."""

    traces: list[TracedProgram] = field(default_factory=list)
    # What runs each trace, newest first.
    entries: tuple[_C.GuardedCall, ...] = ()
    retraces: list[str] = field(default_factory=list)
    history: History = field(default_factory=History)
    mark_detector: MarkDetector = field(default_factory=MarkDetector)
    warned: bool = False


_live: weakref.WeakSet[CompiledFunction] = weakref.WeakSet()
_live_lock = ForkSafeLock()


class CompiledFunction(_C.GuardedCache):
    """A function with a cache of traces. Made by `compile`."""

    def __init__(self, fn: Function, options: Options) -> None:
        inner = inspect.unwrap(fn, stop=lambda each: isinstance(each, MethodType | staticmethod))
        super().__init__(active, is_method=inspect.isfunction(inner))
        self._fn, self._options = fn, options
        self._state = _CacheState()
        self._lock = ForkSafeLock()
        wrap_like(self, fn)
        with _live_lock.current:
            _live.add(self)

    @property
    def traces(self) -> list[TracedProgram]:
        """The traced programs, oldest first."""
        return list(self._state.traces)

    def explain(self) -> str:
        """Why each trace after the first was needed, and what would have avoided it."""
        return "\n".join(self._state.retraces)

    if TYPE_CHECKING:  # `compile` is declared to give this class for a module too

        def __getattr__(self, name: str) -> Any: ...

    def __reduce__(self) -> str | tuple[object, ...]:
        """By name if it is a module's own function, as any function is. Traces are not copied."""
        name: str = getattr(self, "__qualname__", "")
        with suppress(AttributeError):
            if operator.attrgetter(name)(sys.modules.get(self.__module__)) is self:
                return name
        return CompiledFunction, (self._fn, self._options)

    def __repr__(self) -> str:
        count = len(self._state.traces)
        return f"<compiled {name_of(self._fn)}; {count} trace{'' if count == 1 else 's'}>"

    @uncompiled
    def _miss(self, /, *args: object, **kwargs: object) -> object:
        if active.recorder is not None:
            return hooks.callee(self._fn)(*args, **kwargs)
        if _is_exporting():
            return self._fn(*args, **kwargs)
        with self._lock.current:
            try:
                run = self._find_or_trace(args, kwargs)
            finally:
                self._publish_entries()
        result = run(*args, **kwargs)
        return self._fn(*args, **kwargs) if result is DECLINED else result

    def _publish_entries(self) -> None:
        state = self._state
        self._entries = () if state.mark_detector.is_waiting and not state.warned else state.entries

    def _wait_for_marks(self, marked: set[Axis]) -> None:
        # Waiting for a thread that traces could deadlock, as its function may set a mark too.
        if self._state.mark_detector.holds_any(marked) and self._lock.current.acquire(
            blocking=False
        ):
            try:
                self._state.mark_detector.wait_for(marked)
                self._publish_entries()
            finally:
                self._lock.current.release()

    def _find_or_trace(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Function:
        options, state = self._options, self._state
        if state.warned and options.on_guard_failure is None:
            return self._fn
        arguments = bind_call(self._fn, args, kwargs).arguments
        failures: list[Failure] = []
        for traced, entry in zip(reversed(state.traces), state.entries, strict=True):
            with suppress(TypeError):  # a decorated function may be traced under two signatures
                if (failure := traced._checks.diagnose(*args, **kwargs)) is None:
                    # The call is being searched for marks, or another thread has traced it.
                    sources = traced._recording.flat_sources
                    state.mark_detector.note_hit(sources, arguments, state.history)
                    return entry
                failures.append(failure)
        failure = advice.closest(failures)
        if failure is not None and options.on_guard_failure is not None:
            options.on_guard_failure(str(failure))
        if len(state.traces) >= options.recompile_limit:
            limit = f"has reached recompile_limit={options.recompile_limit}; see explain()"
            self._warn_once(limit, failure)
            return self._fn

        try:
            recording, history, remedy = self._record(args, kwargs, failure)
        except OtherThreadError as error:
            self._warn_once("cannot be traced", error)
            return self._fn
        except Exception as error:
            if LEFT_UNDONE not in getattr(error, "__notes__", ()):
                raise
            return partial(self._run_after, error)
        if callable(options.backend):
            _pin_outside_arrays(recording)
        traced = TracedProgram(recording)
        inputs = [source.read(arguments) for source in recording.flat_sources]
        run = with_deferred_stores(recording.graph, self._runner(traced, inputs))
        entry = _C.GuardedCall(traced._checks, run)
        if state.traces:
            reason = failure or "the arguments were passed in another way"
            state.retraces.append(f"trace {len(state.traces) + 1}: {reason}\n  {remedy}")
        state.traces.append(traced)
        state.history = history
        state.entries = (entry, *state.entries)
        state.mark_detector.note_trace(recording)
        return entry

    def _record(
        self, args: tuple[object, ...], kwargs: dict[str, object], failure: Failure | None
    ) -> tuple[Recording, History, str]:
        """The recording, the history after it, and advice on how to have avoided this trace."""

        history, mark_as = self._state.history, self._options.mark_as
        has_backend, dynamic = self._options.backend is not None, self._options.dynamic
        policies: list[AutomaticPolicy] = []

        def attempt(dynamic: bool | None, frees_state: bool, plan: Plan) -> Recording:
            options = {"has_backend": has_backend, "frees_state": frees_state}
            policies.append(policy := AutomaticPolicy(history, dynamic, mark_as, **options))
            env = _C.ShapeEnv(duck_shape=False)
            return record(self._fn, args, kwargs, env=env, policy=policy, plan=plan)

        try:
            recording = Plan().traced(partial(attempt, dynamic, True))
            return recording, policies[-1].history, advice.remedy(failure, policies[-1], recording)
        except (DataDependentError, MemoryError):
            raise
        except Exception as error:
            if not policies[-1].made_symbols_unasked:
                raise
            obstacle = advice.obstacle(error)
        # The symbols were automatic, so they must not break a function that traces without them.
        recording = Plan().traced(partial(attempt, dynamic is True, False))
        return recording, policies[-1].history, obstacle

    def _run_after(self, error: Exception, /, *args: object, **kwargs: object) -> object:
        """The trace raised `error`. Runs the function, which raises too, after making its earlier
        stores."""
        result = self._fn(*args, **kwargs)
        self._warn_once("runs, but its trace raises", error)
        return result

    def _runner(self, traced: TracedProgram, example_inputs: list[object]) -> Function:
        if self._options.backend is None:
            return traced._code.function
        if isinstance(self._options.backend, str):
            return _through_compiler(traced, self._options.backend)
        run = self._options.backend(traced, example_inputs)
        if not callable(run):
            raise TypeError(f"backend must return a callable, not {type(run).__name__}")
        return run

    def _warn_once(self, what: str, failure: Failure | Exception | None) -> None:
        if not self._state.warned:
            self._state.warned = True
            code, line = _C.user_location()
            warnings.warn_explicit(
                f"{name_of(self._fn)} {what}. "
                "Calls that fit none of its traces now run the function itself."
                + ("" if failure is None else f"\n  {failure}"),
                UserWarning,
                code.co_filename,
                line,
            )

    def _exchange(self, state: _CacheState) -> _CacheState:
        with self._lock.current:
            before, self._state = self._state, state
            self._publish_entries()
        return before


def _is_exporting() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.compiler.is_exporting()


def _through_compiler(traced: TracedProgram, compiler: Compiler) -> Function:
    recording = traced._recording
    if recording.library != "torch":
        raise UnsupportedError(f"backend={compiler!r} takes PyTorch programs, not NumPy ones")
    from shapeguard.adapters.torch.lowering.compiling import compiled_graph

    graph = compiled_graph(traced.graph, recording.env, compiler)
    return GraphCode(graph, recording.library, recording.name).function


def _pin_outside_arrays(recording: Recording) -> None:
    """A backend may hold on to what a `get_attr` gave it."""
    for node in recording.graph:
        if node.op == "get_attr" and (source := node.meta["source"]).kind != "object":
            recording.expectations.append(Expectation("identity", source, source.read({})))


def _live_functions() -> list[CompiledFunction]:
    with _live_lock.current:
        return list(_live)


def _note_mark(array: RealArray) -> None:
    marked = marked_axes(array)
    for function in _live_functions():
        function._wait_for_marks(marked)


marks.listeners.append(_note_mark)


@contextmanager
def fresh_caches() -> Iterator[None]:
    """Inside, every compiled function starts with no traces. Afterwards each has its own back."""
    functions = _live_functions()
    saved = [function._exchange(_CacheState()) for function in functions]
    try:
        yield
    finally:
        for function, state in zip(functions, saved, strict=True):
            function._exchange(state)


@overload
def compile(
    fn: Function,
    *,
    backend: Backend | None = None,
    dynamic: bool | None = None,
    automatic_dynamic_shapes_mark_as: MarkAs = "dynamic",
    recompile_limit: int = 8,
    on_guard_failure: Callable[[str], object] | None = None,
) -> CompiledFunction: ...


@overload
def compile(
    fn: None = None,
    *,
    backend: Backend | None = None,
    dynamic: bool | None = None,
    automatic_dynamic_shapes_mark_as: MarkAs = "dynamic",
    recompile_limit: int = 8,
    on_guard_failure: Callable[[str], object] | None = None,
) -> Callable[[Function], CompiledFunction]: ...


def compile(
    fn: Function | None = None,
    *,
    backend: Backend | None = None,
    dynamic: bool | None = None,
    automatic_dynamic_shapes_mark_as: MarkAs = "dynamic",
    recompile_limit: int = 8,
    on_guard_failure: Callable[[str], object] | None = None,
) -> CompiledFunction | Callable[[Function], CompiledFunction]:
    """`fn` behind a cache of traces, each used only for calls that pass its guards.

    Args:
        fn: A function, a method or an `nn.Module`. Without it, the result is a decorator.
        backend: "inductor" for PyTorch's compiler, or `backend(traced, example_inputs)`, which
            gives what to run on the graph's flat inputs. By default, the graph's own code.
        dynamic: With None, an axis or a number becomes symbolic once it has changed. True starts
            symbolic, and False stays static.
        automatic_dynamic_shapes_mark_as: What such an axis becomes: "dynamic", "unbacked" or
            "oblivious".
        recompile_limit: The most traces. After that, calls that fit none run `fn` itself.
        on_guard_failure: Called with the reason, for each call that fits no existing trace.

    Returns:
        A function with `traces` and `explain()`. For a module, a module with the same state.

    Example:
        >>> total = sg.compile(lambda x: x.sum())
        >>> [int(total(np.ones(n))) for n in (2, 3, 4, 5)], len(total.traces)
        ([2, 3, 4, 5], 2)
    """
    options = Options(
        backend, dynamic, automatic_dynamic_shapes_mark_as, recompile_limit, on_guard_failure
    )
    _validate(options)

    def decorate(fn: Function) -> CompiledFunction:
        if not callable(fn):
            raise TypeError(f"fn must be a function or an nn.Module, not {type(fn).__name__}")
        if isinstance(fn, CompiledModule):
            fn = fn._shapeguard_cache._fn
        function = CompiledFunction(fn, options)
        return module_around(function) if is_module(fn) else function

    return decorate if fn is None else decorate(fn)


def _validate(options: Options) -> None:
    if not (options.backend in (None, *get_args(Compiler)) or callable(options.backend)):
        raise TypeError(
            f"backend must be a callable, 'inductor', 'aot_eager' or None, not {options.backend!r}"
        )
    if not (options.on_guard_failure is None or callable(options.on_guard_failure)):
        kind = type(options.on_guard_failure).__name__
        raise TypeError(f"on_guard_failure must be a callable or None, not {kind}")
    if options.dynamic is not None and type(options.dynamic) is not bool:
        raise TypeError(f"dynamic must be True, False or None, not {options.dynamic!r}")
    if options.mark_as not in tuple(AUTOMATIC_MARKS):
        raise ValueError(
            "automatic_dynamic_shapes_mark_as must be 'dynamic', 'unbacked' or 'oblivious', "
            f"not {options.mark_as!r}"
        )
    if type(options.recompile_limit) is not int:
        raise TypeError(f"recompile_limit must be an int, not {options.recompile_limit!r}")
    if options.recompile_limit < 0:
        raise ValueError(f"recompile_limit must not be negative, got {options.recompile_limit}")
