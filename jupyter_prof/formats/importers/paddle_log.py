"""The calls in PaddlePaddle's debug log, at levels 3 to 6. Any other line may lie between its messages."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from statistics import median

from jupyter_prof.model.graph import Shape

_BLOCK = "Forward Debug Info {"
DAY_US = 86_400 * 10**6
LEAP_YEAR = 2000
LONGEST_MESSAGE_US = 200

_HEADER = re.compile(
    r"[IWEF](?P<year>\d{4})?(?P<month>\d\d)(?P<day>\d\d) (?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)"
    r"\.(?P<us>\d{6}) +(?P<thread>\d{1,20}) [\w.-]{1,100}:\d{1,9}\]"
)
# Paddle spells one of these `Finshi`.
_BANNER = re.compile(r"=(Running|Finish|Finshi)_(AD_API|C\+\+_API|AD_API_GRAD|AD_API_Grad): *(\w{1,200})=")
_NAME = re.compile(r"API_Name: *(\w{1,200})")
_SECTION = re.compile(r"\b(Input|Output): *\[")
_ARGUMENT = re.compile(r"\( (\w{1,200}) , +(\[ *)?\{$")
_NEXT_IN_LIST = re.compile(r"\}, \{$")
_FIELD = re.compile(r"\b(Name|Tensor_Impl_Ptr|Dtype|Shape): ?(.*)")
_END = re.compile(r"(\), +|Output: *\[)\] ?\}")
_GRADIENT = re.compile(r"CopyOrAddTensor: Move[ A-Za-z]{0,20} ptr: (0x[0-9a-f]{1,16})")
_SIZES = re.compile(r"[-\d, ]*")
_SIZE = re.compile(r"-?\d{1,18}")


@dataclass(slots=True)
class Tensor:
    argument: str
    name: str = ""
    """Only parameters and the like have one, unless `FLAGS_enable_unique_name` is set or the level is 6."""
    address: str = ""
    """From level 4 on."""
    dtype: str = ""
    shape: Shape | None = None


@dataclass(slots=True)
class Call:
    operator: str
    thread: int
    start_us: int
    end_us: int
    name: str = ""
    """With the number of the call, as in `matmul2`. Gradients have none, and no tensors."""
    is_in_backward: bool = False
    first_message: int = 0
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    inputs_before: list[Tensor] = field(default_factory=list)
    """From level 4 on. `inputs` are logged after the call, which may have changed them."""
    new_gradients: list[str] = field(default_factory=list)
    """The addresses at which the backward pass has left gradients since the call before."""
    has_kernel_time: bool = False
    messages: int = 0
    """Those that were written within its time."""


@dataclass
class Log:
    calls: list[Call] = field(default_factory=list)
    """Those that finished. Times are local, from the start of the log's first day."""
    first_us: int | None = None
    """The time of day of the first message."""
    skipped: Counter[str] = field(default_factory=Counter)
    messages: int = 0
    gaps_us: Counter[int] = field(default_factory=Counter)
    """From each message to the next, up to a bound."""

    @property
    def message_us(self) -> float:
        """What it takes to write one. Most follow each other with no work between."""
        return median(self.gaps_us.elements()) if self.gaps_us else 0.0


class _Block:
    """The tensors of one message."""

    def __init__(self, is_before_call: bool) -> None:
        self.is_before_call, self.name = is_before_call, ""
        self.sections: dict[str, list[Tensor]] = {"Input": [], "Output": []}
        self._section = self.sections["Input"]
        self._unseen: set[str] = set()
        self._argument, self._index = "", 0

    def take(self, line: str) -> bool:
        """Returns whether this was its last line."""
        if found := _FIELD.search(line):
            # A tensor's gradient follows its own fields, with the same keys.
            if found[1] in self._unseen:
                self._unseen.remove(found[1])
                _set(self._section[-1], found[1], found[2].strip())
        elif found := _NAME.search(line):
            self.name = found[1]
        elif found := _SECTION.search(line):
            self._section, self._unseen = self.sections[found[1]], set()
        if found := _ARGUMENT.search(line):
            self._argument, self._index = found[1], 0
            self._open(f"{found[1]}_0" if found[2] else found[1])
        elif _NEXT_IN_LIST.search(line):
            self._index += 1
            self._open(f"{self._argument}_{self._index}")
        return bool(_END.search(line))

    def _open(self, argument: str) -> None:
        self._section.append(Tensor(argument))
        self._unseen = {"Name", "Tensor_Impl_Ptr", "Dtype", "Shape"}


def _set(tensor: Tensor, key: str, text: str) -> None:
    word = text.partition(",")[0].partition(" ")[0]
    if key == "Name":
        name = text.removesuffix(" Unknown}),").removesuffix(",")
        tensor.name = "" if name == "None" else name
    elif key == "Tensor_Impl_Ptr":
        tensor.address = word if word.startswith("0x") else ""
    elif key == "Dtype":
        tensor.dtype = "" if word == "Unknown" else word
    elif word != "Unknown" and (sizes := _SIZES.match(text)):
        tensor.shape = tuple(map(int, _SIZE.findall(sizes[0])))


class _Reader:
    def __init__(self) -> None:
        self.log, self.operators = Log(), 0
        self._thread = self._time_us = self._year = 0
        self._days: dict[tuple[str | None, str, str], int] = {}
        self._first_day: int | None = None
        self._month = 0
        self._open: dict[tuple[int, str], Call] = {}
        """The latest by thread and operator. Under mixed precision a call is announced twice, and its tensors can
        come before or after its last banner."""
        self._latest: dict[int, Call] = {}
        self._in_backward: set[int] = set()
        self._gradients: list[str] = []
        self._block: _Block | None = None

    def take(self, line: str) -> None:
        if "]" in line and (header := _HEADER.search(line)):
            self.drop_block()
            self._read_header(header)
            line = line[header.end() :]
            if "Start Backward" in line:
                self._in_backward.add(self._thread)
            elif "Finish Backward" in line:
                self._in_backward.discard(self._thread)
            elif gradient := _GRADIENT.search(line):
                self._gradients.append(gradient[1])
            elif line.lstrip().startswith("{ Input: ["):
                self._block = _Block(is_before_call=True)
        if _BLOCK in line:
            self.drop_block()
            self._block = _Block(is_before_call=False)
        elif "==" in line and (banner := _BANNER.search(line)):
            self._read_banner(banner[1] == "Running", banner[2], banner[3])
        elif self._block and self._block.take(line):
            self._finish(self._block)
            self._block = None

    def drop_block(self) -> None:
        if self._block and not self._block.is_before_call:
            self.log.skipped["operators whose record is cut off"] += 1
        self._block = None

    def _read_header(self, header: re.Match[str]) -> None:
        key = header["year"], header["month"], header["day"]
        if key not in self._days:
            month = int(header["month"])
            self._year += self._month == 12 and month == 1
            self._month = month
            try:
                self._days[key] = date(int(key[0] or LEAP_YEAR + self._year), month, int(key[2])).toordinal()
            except ValueError:
                return
        self._first_day = self._first_day or self._days[key]
        seconds = (int(header["hour"]) * 60 + int(header["minute"])) * 60 + int(header["second"])
        now = (self._days[key] - self._first_day) * DAY_US + seconds * 10**6 + int(header["us"])
        self.log.gaps_us[min(max(now - self._time_us, 0), LONGEST_MESSAGE_US)] += 1
        self.log.messages += 1
        self._time_us, self._thread = now, int(header["thread"])
        if self.log.first_us is None:
            self.log.first_us = self._time_us

    def _call_named(self, name: str) -> Call | None:
        """The number cannot simply be cut off: `conv2d1`, `atan21`."""
        for length in range(len(name), len(name.rstrip("0123456789")) - 1, -1):
            if call := self._open.get((self._thread, name[:length])):
                return call
        return None

    def _read_banner(self, is_start: bool, layer: str, name: str) -> None:
        thread, now, count = self._thread, self._time_us, self.log.messages
        if layer == "C++_API":
            # This inner time leaves out the logging of the tensors.
            if (call := self._call_named(name)) and is_start:
                call.start_us, call.first_message = now, count
            elif call:
                call.end_us, call.messages, call.has_kernel_time = now, count - call.first_message, True
        elif is_start:
            is_in_backward = thread in self._in_backward or layer != "AD_API"
            self._latest[thread] = self._open[thread, name] = Call(name, thread, now, now, "", is_in_backward, count)
        elif layer != "AD_API" and (call := self._open.pop((thread, name), None)):
            call.end_us = call.end_us if call.has_kernel_time else now
            self.log.calls.append(call)

    def _finish(self, block: _Block) -> None:
        if block.is_before_call:
            if call := self._latest.get(self._thread):
                call.inputs_before = block.sections["Input"]
            return
        if not block.name:
            self.log.skipped["operators without a name"] += 1
            return
        now, call = self._time_us, self._call_named(block.name)
        call = call or Call(block.name.rstrip("0123456789") or block.name, self._thread, now, now)
        self._open.pop((self._thread, call.operator), None)
        call.name, call.inputs, call.outputs = block.name, block.sections["Input"], block.sections["Output"]
        call.end_us = max(call.end_us if call.has_kernel_time else now, call.start_us)
        call.new_gradients, self._gradients = self._gradients, []
        self.log.calls.append(call)
        self.operators += 1


def parse(lines: Iterable[str], most_operators: float = math.inf) -> Log:
    reader = _Reader()
    for line in lines:
        reader.take(line.rstrip())
        if reader.operators >= most_operators:
            break
    reader.drop_block()
    return reader.log
