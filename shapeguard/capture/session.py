"""One run of a function under the hooks."""

from __future__ import annotations

import contextvars
import enum
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NoReturn, TypeAlias, TypeGuard, TypeVar
from weakref import WeakValueDictionary

from shapeguard import _C
from shapeguard.capture import (
    attributes,
    buffers,
    calls,
    code_cache,
    exposure,
    foreign_calls,
    iteration,
    lookahead,
    operators,
    texts,
)
from shapeguard.capture.control import Control
from shapeguard.capture.holders import CONSTANTS
from shapeguard.capture.hooks import OPERATIONS, Target, calling_globals, hooks, undefined
from shapeguard.capture.interrupts import Restore
from shapeguard.capture.library import Function, Library
from shapeguard.capture.outside import Outside
from shapeguard.capture.ranges import SymbolicRange
from shapeguard.capture.sourceless import View
from shapeguard.capture.streams import Streams
from shapeguard.capture.threads import Threads
from shapeguard.capture.unasked import Unasked
from shapeguard.capture.unrepeatable import Unrepeatable
from shapeguard.capture.whole_calls import WholeCalls
from shapeguard.containers import inherits, map_contents
from shapeguard.errors import ShapeGuardError
from shapeguard.graph.recorder import SYMBOLIC_TYPES, Recorder
from shapeguard.inputs import PLAIN_CLASS, ExpectationKind, Source
from shapeguard.missing import MISSING
from shapeguard.ownership import OWNERS, owner_of

T = TypeVar("T")

Observer: TypeAlias = Callable[[str, int, str, Any], object]
# Takes a number's source, its value, and whether the function adds to it.
NumberPolicy: TypeAlias = Callable[[Source, int | float, bool], object]

observer: contextvars.ContextVar[Observer | None] = contextvars.ContextVar("observer", default=None)
# Their true values are worked out, or refused, only when something needs them.
_DEFERRED = (texts.Text, SymbolicRange, Unrepeatable)
_HOOKS_IN_C = ("attribute", "binary", "callee", "cell", "item", "library_callee", "load", "truth")


class Capture(_C.Capture):
    """Without a recorder it guards nothing, and only keeps the function's stores to itself."""

    # What the hooks that are written in C call for their rarer cases.
    _bind, _by_descriptor = attributes.bind, attributes.by_descriptor
    _by_fallback, _of_hidden = attributes.by_fallback, attributes.asked_each_time
    _of_module, _of_new_object = attributes.of_module, attributes.of_new_object
    _of_weak_proxy, _own_attribute = attributes.of_weak_proxy, attributes.own_attribute
    _resolve, _method, _in_package = calls.resolve, calls.bound_method, calls.enter_package
    _call_prepared = foreign_calls.call_prepared
    _mixed_binary, _subscript = operators.mixed_binary, operators.subscript
    _truth = operators.truth_of_other

    def __init__(self, recorder: Recorder | None) -> None:
        self.recorder = recorder
        self.expect: Callable[[ExpectationKind, Source, object], None] = (
            (lambda kind, source, value: None) if recorder is None else recorder.expect
        )
        self.outside = Outside(self)
        self.control = Control()
        self.unasked = Unasked(self)
        self.threads = Threads(self)
        self.whole_calls = WholeCalls(self)
        self.observer = observer.get()
        self._operations = OPERATIONS
        self.views = WeakValueDictionary[int, View]()
        # The context variables that the function has set, and how often without a reset.
        self.context_stores: dict[contextvars.ContextVar[Any], int] = {}
        self.final_context = contextvars.copy_context()
        # The random generators of a real run, each a copy of the one that it stands for.
        self.generators: dict[int, Any] = {}
        # What a cached function gave for arguments that no later call can have.
        self.cached_results: dict[tuple[object, ...], tuple[object, ...]] = {}
        self.temporary_names: set[str] = set()
        self.buffers: dict[int, buffers.Buffer] = {}
        self.streams = Streams(self)
        # What each clock gave while tracing, by the name of its symbol.
        self.clock_readings: dict[str, object] = {}
        self.has_unrepeatables = False
        # The refusals that the function caught by their own class.
        self.caught: list[BaseException] = []
        # An installed package's function is running; and it was given nothing that is traced.
        self.in_package = self.is_concrete = False
        # Code has run that may take no stand-in, as a package's or an `__array__`.
        self.may_need_real_arrays = False
        # NumPy's arrays from outside are constants, and what they alone decide is computed.
        self.computes_constants = False
        # Code that has no source is running, and would compute with the name of a symbol.
        self.is_sourceless = False
        self.use([])

    def use(self, libraries: Sequence[Library], numbers: NumberPolicy | None = None) -> None:
        """Set the array libraries. The first is the one that the program is written for."""
        self.libraries, self._number_policy = libraries, numbers
        self.library_of = {cls: each for each in libraries for cls in each.arrays | each.numbers}
        self.numbers = frozenset(SYMBOLIC_TYPES).union(*(each.numbers for each in libraries))
        stand_ins = self.numbers.union(self.library_of)
        values = CONSTANTS.union(*(each.values for each in libraries))
        # Values with no parts to guard.
        self.inert = values | stand_ins
        # Classes whose attributes, items and truth need no hook.
        self.plain_classes = self.inert | {tuple, slice}
        # Those, and the containers that have only methods. It is their calls that need a hook.
        self.plain_attributes = self.plain_classes | {dict, list, set}
        main = libraries[0] if libraries else Library()
        # What the first library takes as it is.
        self.own_operands = values | main.arrays | (main.numbers or self.numbers)
        self._main = main
        self.direct_library = main if main.converts_only_as_guest else None
        self._array_libraries.clear()

    def enter(self, fn: object, module: object = None) -> Any:
        """What to run for the traced callable. Paths start from `G` and from `L['self']`."""
        inner = fn.func if type(fn) is partial else fn
        owner = inner.__self__ if type(inner) is MethodType else inner
        plain = (
            inspect.unwrap(getattr(inner, "__func__", inner)) if inspect.isroutine(inner) else None
        )
        self.outside.main_namespace = getattr(plain, "__globals__", None)
        for each in (owner, module):
            if not (each is None or inspect.isroutine(each) or type(each) is partial):
                self.outside.meet(each, "L['self']" if each is owner else "module")
        return self.outside.meet(fn, getattr(fn, "__qualname__", "fn"))

    def share(self, argument: object) -> object:
        """For a real run, whose arguments may hold the user's own objects. Its arrays are new."""
        return argument if self.is_array(argument) else self.outside.meet(argument)

    def run(
        self,
        fn: Function,
        args: Sequence[object],
        kwargs: dict[str, object],
        restores: list[Restore],
    ) -> Any:
        """Call it in a context of its own. The hooks stay in place until `restores` are called."""
        outer = dict(vars(hooks))

        def restore() -> None:
            vars(hooks).clear()
            vars(hooks).update(outer)

        restores += code_cache.save, restore, self.unasked.stop, self.streams.restore
        vars(hooks).update(self._hooks())
        with self._main.around_run():
            return self.final_context.run(
                self.unasked.around, lambda: self.callee(fn)(*args, **kwargs)
            )

    def _hooks(self) -> dict[str, object]:
        functions: dict[str, Callable[..., Any]] = {
            "unless": lookahead.unless,
            "field": texts.field,
            "joined": texts.joined,
        }
        for module, names in (
            (operators, "unary inverted same listed distinct contains subject"),
            (operators, "library_truth validated library_validated box library_box unbox"),
            (iteration, "iterate unpack mapping context"),
            (Capture, "variable attributes items globals key operand suspended"),
            (Capture, "repeating counting counted catches raised defining assigned"),
        ):
            functions |= {name: getattr(module, name) for name in names.split()}
        bound: dict[str, Function] = {
            name: MethodType(function, self) for name, function in functions.items()
        }
        bound |= {name: getattr(self, name) for name in _HOOKS_IN_C}
        for name in ("key", "operand", "subject", "defining"):
            bound[name] = self.unasked.for_syntax(bound[name])
        return self.control.with_hooks(bound) | {"capture": self, "control": self.control}

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Inside, code runs as it would with no trace."""
        installed = dict(vars(hooks))
        with ExitStack() as stack:
            for library in self.libraries:
                stack.enter_context(library.suspended())
            stack.callback(vars(hooks).update, installed)
            vars(hooks).clear()
            yield

    # Variables.

    def _undefined(self, name: str) -> NoReturn:
        raise undefined(name)

    def globals(self) -> Target:
        entries = self.outside.namespace(calling_globals())
        return Target(entries.real, self.read_global, *self._stores(entries.set))

    def _stores(self, store: Callable[[object, object], None]) -> tuple[Function, Function]:
        return (lambda _, key, value: store(key, value)), (lambda _, key: store(key, MISSING))

    def variable(self, read: Any) -> Target:
        if (entries := self.outside.cell(read.__closure__[0])) is None:
            return Target(read.__closure__[0], lambda *_: read(), setattr, delattr)
        return Target(None, lambda *_: self.cell(read), *self._stores(entries.set))

    def attributes(self, holder: object) -> Target:
        store = partial(attributes.store, self)
        return Target(holder, self.attribute, store, store)

    def items(self, holder: Any) -> Target:
        names = ("__getitem__", "__setitem__", "__delitem__")
        return Target(holder, *(partial(operators.subscript, self, name) for name in names))

    def repeating(self, test: bool) -> bool:
        self.control.note_loop()
        return self.threads.workers.note_turn(test)

    def counting(self, key: T) -> T:
        self.outside.is_counting = True
        return key

    def counted(self, value: T) -> T:
        self.outside.is_counting = False
        return value

    def number(self, source: Source, value: int | float) -> object:
        """What the function sees for a number from outside."""
        if self._number_policy is None:
            return value
        return self._number_policy(source, value, self.outside.is_counting)

    def catches(self, classes: object) -> object:
        named = classes if type(classes) is tuple else (classes,)
        error = sys.exception()
        if any(
            isinstance(x, type) and issubclass(x, ShapeGuardError) and isinstance(error, x)
            for x in named
        ):
            self.caught.append(error)  # type: ignore[arg-type]
        return classes

    def raised(self, error: object) -> object:
        is_class = isinstance(error, type) and issubclass(error, BaseException)
        return self.callee(error)() if is_class else error

    def defining(self, name: str) -> Callable[[type], type]:
        self.unasked.may_define(name)

        def note(cls: type) -> type:
            self.outside.new_classes.add(cls)
            return cls

        return note

    def assigned(self, name: str, value: object) -> None:
        if self.observer is not None:
            code, line = _C.user_location()
            self.observer(code.co_filename, line, name, value)

    # Calls.

    def call_method(self, value: object, name: str, /, *args: object) -> Any:
        return self.library_callee(self.attribute(value, name))(*args)

    def call_standard(self, function: Function, /, *args: object, **kwargs: object) -> Any:
        return foreign_calls.call_standard(self, function, *args, **kwargs)

    def construct(self, cls: type, /, *args: object, **kwargs: object) -> object:
        return calls.construct(self, cls, *args, **kwargs)

    def followed(self, function: FunctionType) -> Function:
        return calls.followed(self, function)

    def is_replaced(self, function: object) -> bool:
        return any(each.records(function) for each in self.libraries)

    def follows(self, function: object) -> TypeGuard[FunctionType]:
        if type(function) is not FunctionType:
            return False
        return OWNERS[str(dict.get(function.__globals__, "__name__"))].is_followed

    def _written_in_followed(self, cls: type) -> bool:
        owners = (owner_of(each.__module__) for each in cls.__mro__ if each.__flags__ & 512)
        return any(each.is_followed for each in owners)

    def special(self, value: object, name: str) -> Function | None:
        """Its special method, bound, if that is followed."""
        cls = type(value)
        if cls in self.plain_attributes or not self.is_followed(cls):
            return None
        member = self.outside.member(cls, name)
        if (
            type(member) is not FunctionType
            and hasattr(member, "__wrapped__")
            and not hasattr(member, "__objclass__")
        ):
            return self.library_callee(attributes.bind(self, member, value, cls))
        return MethodType(self.library_callee(member), value) if self.follows(member) else None

    # Values.

    def iterate(self, value: object) -> Any:
        return iteration.iterate(self, value)

    def contents_of(self, value: object) -> Any:
        return exposure.contents_of(self, value)

    def exposed(self, value: object, *, for_text: bool = False) -> Any:
        return exposure.exposed(self, value, for_text=for_text)

    def operand(self, value: object, *, opens: bool = False) -> object:
        return exposure.exposed(self, value, opens=opens)

    def key(self, value: object) -> Any:
        """What to hash in its place."""
        if type(value) in CONSTANTS:
            return value
        if type(value) is tuple:
            return tuple(map(self.key, value))
        if type(value) in self.numbers:
            return self._fixed(value)  # as hashing it would
        value = self.identical(value)
        if inherits(value, "__hash__") or self.is_array(value):
            self.note_identity(value)
            _, real = self.outside.inputs.get(id(value), (None, None))
            if (holder := self.outside.holders.get(id(real))) and holder.seen is real:
                self.note_identity(value := real)  # the argument is a tensor from outside too
        elif self.is_followed(type(value)) and not isinstance(value, enum.Enum):
            self.exposed(value)  # its hash may rest on any of its parts
        return self.contents_of(value) if type(value) in _DEFERRED else value

    def identical(self, value: object) -> object:
        """The one object that stands for it, where the function can tell objects apart."""
        library = self.library_of.get(type(value))
        return self.outside.original(value) if library is None else library.identical(value)

    def note_identity(self, *values: object) -> None:
        for each in values:
            self.control.note_identity(each)
            self.outside.note_compared(each)
        if self.recorder is not None and any(map(self.is_array, values)):
            self.recorder.compares_identity = True

    def _library_holding(self, cls: type) -> Library | None:
        return next((each for each in self.libraries if each.holds(cls)), None)

    def symbol(self, value: Any) -> Any:
        """The symbolic number inside a library's wrapper. Anything else is given back."""
        kind = type(value)
        return (
            value.__shapeguard_value__()
            if kind in self.numbers and kind not in PLAIN_CLASS
            else value
        )

    def presented(self, value: object) -> object:
        """The inverse of `symbol`."""
        return self._main.present(value) if type(value) in PLAIN_CLASS else value

    def simplified(self, number: object) -> object:
        symbol = self.symbol(number)
        return _C.env_of(symbol).simplify(symbol) if type(symbol) is _C.SymInt else symbol

    def plain(self, value: object) -> Any:
        """With its symbolic numbers fixed, by guards."""
        return map_contents(value, self._fixed)

    def _fixed(self, value: object) -> object:
        symbol = self.symbol(value)
        return PLAIN_CLASS[type(symbol)](symbol) if type(symbol) in PLAIN_CLASS else symbol

    def concrete(self, value: object) -> object:
        """What eager would have in its place, with guards, or a refusal."""
        if (library := self.array_library(value)) is not None:
            return library.contents(value)
        return self.contents_of(value) if type(value) in _DEFERRED else self._fixed(value)

    def eager_class(self, value: Any) -> type:
        cls = type(self.symbol(value))
        if cls in self.library_of:
            return self.library_of[cls].eager_class(value)
        if cls is SymbolicRange:
            return value.cls  # type: ignore[no-any-return]
        if cls is Unrepeatable:
            return type(value._sample)
        return str if cls is texts.Text else PLAIN_CLASS.get(cls, cls)

    def is_stand_in(self, value: object) -> bool:
        """Whether eager would have another value in its place."""
        return type(value) in self.library_of or self.eager_class(value) is not type(value)

    def exact_class(self, value: object) -> type:
        is_array = type(value) in self.library_of and type(value) not in self.numbers
        return (self.library_of[type(value)].exact_class if is_array else self.eager_class)(value)

    def names_a_temporary(self, text: str) -> bool:
        """Whether it holds the name of a temporary file that the function has made."""
        return any(name in text for name in self.temporary_names)

    def final(self, value: object) -> Any:
        """What a value that outlives the function stands for."""
        if type(value) is View:
            value = View.target(value)
        if type(value) in _DEFERRED:
            return self.contents_of(value)
        return self.outside.original(value)
