"""The stand-in's streams, events and graphs. Work is done as late as CUDA allows: when something waits."""

import itertools
import threading
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from cuda.bindings import driver as binding

Result = binding.CUresult


class Failure(Exception):
    pass


@dataclass(eq=False)
class Stream:
    device: int
    queue: deque = field(default_factory=deque)
    done: int = 0
    graph: list | None = None  # While it is capturing.
    thread: int | None = None  # The one that is capturing.
    broken: bool = False

    def mark(self):
        """A function that does the work so far."""
        return partial(self._run, self.done + len(self.queue))

    def _run(self, end):
        while self.done < end:
            self.done += 1
            self.queue.popleft()()

    def refuse_in_capture(self):
        if self.graph is not None:
            self.broken = True
            raise Failure(Result.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)


@dataclass(eq=False)
class Event:
    sleeps: bool  # Whether a thread that waits for it does, or spins.
    reach: object = list  # Does the work before its latest record, which at first is none.


class Streams:
    """The driver's functions, with the signatures that cuda-bindings gives them. It has no default stream."""

    def __init__(self):
        self.streams, self.events, self.graphs, self.executables = {}, {}, {}, {}
        self.failure = None  # What the next wait reports.
        self._handles = itertools.count(100)

    def cuStreamCreate(self, flags):
        assert flags == binding.CUstream_flags.CU_STREAM_NON_BLOCKING
        return self._new(self.streams, Stream(self.device), binding.CUstream)

    def cuStreamDestroy(self, stream):
        self._stream(stream).mark()()
        del self.streams[int(stream)]

    def cuStreamSynchronize(self, stream):
        raise AssertionError("this spins a core")

    def cuStreamWaitEvent(self, stream, event, flags):
        assert not flags
        self._stream(stream).refuse_in_capture()
        self.submit(stream, self.events[int(event)].reach)

    def cuEventCreate(self, flags):
        assert self.device is not None
        return self._new(
            self.events, Event(bool(flags & binding.CUevent_flags.CU_EVENT_BLOCKING_SYNC)), binding.CUevent
        )

    def cuEventDestroy(self, event):
        assert self.device is not None
        del self.events[int(event)]

    def cuEventRecord(self, event, stream):
        self.cuEventRecordWithFlags(event, stream, 0)

    def cuEventRecordWithFlags(self, event, stream, flags):
        stream = self._stream(stream)
        external = flags == binding.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        if external != (stream.graph is not None):  # A plain record in a graph is of no use to the host.
            raise Failure(Result.CUDA_ERROR_ILLEGAL_STATE)
        if external:
            stream.graph.append(int(event))
        else:
            self.events[int(event)].reach = stream.mark()

    def cuEventSynchronize(self, event):
        self.refuse_in_capture()
        assert self.events[int(event)].sleeps, "this spins a core"
        self._wait(self.events[int(event)].reach)

    def cuStreamBeginCapture(self, stream, mode):
        assert mode is binding.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        stream = self._stream(stream)
        stream.refuse_in_capture()
        stream.graph, stream.thread, stream.broken = [], threading.get_ident(), False

    def cuStreamEndCapture(self, stream):
        stream = self._stream(stream)
        assert stream.thread == threading.get_ident()
        graph, stream.graph, stream.thread = stream.graph, None, None
        if stream.broken:
            raise Failure(Result.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        return self._new(self.graphs, graph, binding.CUgraph)

    def cuGraphInstantiate(self, graph, flags):
        assert not flags
        return self._new(self.executables, self.graphs[int(graph)], binding.CUgraphExec)

    def cuGraphDestroy(self, graph):
        del self.graphs[int(graph)]

    def cuGraphExecDestroy(self, executable):
        del self.executables[int(executable)]

    def cuGraphLaunch(self, executable, stream):
        self._stream(stream).refuse_in_capture()
        for node in self.executables[int(executable)]:
            if callable(node):
                self.submit(stream, node)
            else:
                self.cuEventRecord(node, stream)

    def submit(self, stream, work):
        stream = self._stream(stream)
        (stream.queue if stream.graph is None else stream.graph).append(work)

    def refuse_in_capture(self):
        """For the calls that CUDA forbids to a thread that is capturing."""
        for stream in list(self.streams.values()):
            if stream.thread == threading.get_ident():
                stream.refuse_in_capture()

    def finish_everything(self):
        self.refuse_in_capture()
        for stream in list(self.streams.values()):
            stream.mark()()

    def _wait(self, reach):
        failure, self.failure = self.failure, None
        if failure:
            raise Failure(failure)
        reach()

    def _stream(self, handle):
        stream = self.streams[int(handle)]
        assert stream.device == self.device, "a stream of another GPU"
        return stream

    def _new(self, table, value, kind):
        table[handle := next(self._handles)] = value
        return (kind(handle),)
