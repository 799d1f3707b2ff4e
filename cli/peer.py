"""ONNX Runtime's side of `isomorph bench --against`. The command holds this text, and peer.cpp is the other side.

Standard input carries messages both ways, each after its length. Ours start with "+", or with "-" for a failure.
"""

import sys

sys.path = [folder for folder in sys.path if folder]  # No module may come from the working directory.

import io  # noqa: E402
import os  # noqa: E402
import signal  # noqa: E402
import socket  # noqa: E402
import struct  # noqa: E402
import time  # noqa: E402

channel = socket.socket(fileno=0).makefile("rwb")


def receive():
    head = channel.read(8)
    return channel.read(*struct.unpack("<Q", head)) if head else sys.exit()


def send(content, mark=b"+"):
    content = content if isinstance(content, bytes) else str(content).encode(errors="replace")
    channel.write(struct.pack("<Q", len(content) + 1) + mark + content)
    channel.flush()


def send_value(value):
    """A tensor has -1 parts. A dict has its keys and its values."""
    if isinstance(value, dict):
        value = [np.array(list(value)), np.array(list(value.values()))]
    if value is None or isinstance(value, list):
        send(len(value or []))
        for part in value or []:
            send_value(part)
    else:
        file = io.BytesIO()
        np.save(file, value.astype(str) if value.dtype.hasobject else value)
        send(-1)
        send(file.getvalue())


def open_session(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Otherwise its threads spin through isomorph's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])


def receive_feeds(session):
    """Each takes its input's type, as the numbers of a --constant have none of their own."""
    spelled_otherwise = {"float": "float32", "string": "object"}
    inputs = session.get_inputs() + session.get_overridable_initializers()
    types = {port.name: port.type[len("tensor(") : -1] for port in inputs if port.type.startswith("tensor(")}
    feeds = {}
    for _ in range(int(receive())):
        name, array = receive().decode(), np.load(io.BytesIO(receive()))
        feeds[name] = array.astype(spelled_otherwise.get(types[name], types[name])) if name in types else array
    return feeds


def serve():
    session = open_session(int(receive()))
    feeds = receive_feeds(session)
    send_value(session.run(None, feeds))
    while True:
        runs, end, times = int(receive()), float(receive()) + time.perf_counter(), []
        while not times or (len(times) < runs and time.perf_counter() < end):
            start = time.perf_counter()
            session.run(None, feeds)
            times.append(time.perf_counter() - start)
        send(struct.pack(f"<{len(times)}d", *times))


signal.signal(signal.SIGINT, signal.SIG_DFL)
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import numpy as np
    import onnxruntime

    if onnxruntime.InferenceSession.__module__.startswith("isomorph"):
        raise ImportError("isomorph's own layer stands in for it")
    send(onnxruntime.__version__)
    serve()
except Exception as problem:
    send(problem, b"-")
