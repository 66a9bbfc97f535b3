"""The server against ``Detector`` on the same bytes, and under a flood of good and bad requests.

python benchmarks/serve.py CFG WEIGHTS IMAGE [--requests 10000]
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

import psutil

from darknet_py import Detector

ROUTE, CLIENTS, ROUNDS = "/v1/vision/detection", 8, 5
FORM = {"Content-Type": "multipart/form-data; boundary=darknet-py-benchmark"}


def form(image: bytes) -> bytes:
    start = b'--darknet-py-benchmark\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    return start + image + b"\r\n--darknet-py-benchmark--\r\n"


def ask(connection: HTTPConnection, body: bytes) -> tuple[int, dict]:
    connection.request("POST", ROUTE, body, FORM)
    answer = connection.getresponse()
    return answer.status, json.loads(answer.read())


def seconds(work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def speeds(detector: Detector, port: int, image: bytes) -> None:
    body, each = form(image), 12

    def client(_: int) -> float:
        connection = HTTPConnection("127.0.0.1", port)
        return median(seconds(lambda: ask(connection, body)) for _ in range(each))

    extra, shares = [], []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(ROUNDS):
            extra.append(client(0) - median(seconds(lambda: detector.detect(image)) for _ in range(each)))
            alone = seconds(lambda: list(detector.detect_many([image] * each * CLIENTS)))
            shares.append(alone / seconds(lambda: list(pool.map(client, range(CLIENTS)))))
    print(
        f"One client waits {1000 * median(extra):.1f} ms longer. Eight get {median(shares):.0%} of the rate."
    )


def flood(detector: Detector, port: int, image: bytes, requests: int, server: psutil.Process) -> None:
    expected, body = [each.name for each in detector.detect(image)], form(image)

    def one(number: int) -> str:
        if number % 4 == 0:
            status, answer = ask(HTTPConnection("127.0.0.1", port), body)
            right = status == 200 and [each["label"] for each in answer["predictions"]] == expected
            return "good: right" if right else f"good: {status}"
        if number % 4 == 1:
            status, _ = ask(HTTPConnection("127.0.0.1", port), form(image[: number % len(image) // 2]))
            return f"broken: {status}"
        length = 2**31 if number % 4 == 2 else len(body)
        heading = f"POST {ROUTE} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {FORM['Content-Type']}\r\n"
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"{heading}Content-Length: {length}\r\n\r\n".encode() + body[:2000])
            return f"oversized: {connection.recv(99).split()[1].decode()}" if number % 4 == 2 else "abandoned"

    outcomes, memory = Counter(), []
    with ThreadPoolExecutor(48) as pool:
        for start in range(0, requests, requests // 5):
            outcomes.update(pool.map(one, range(start, start + requests // 5)))
            memory.append(server.memory_info().rss >> 20)
    print(dict(sorted(outcomes.items())), "MiB:", memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "cfg", "weights", "image":
        parser.add_argument(name)
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    detector, image = Detector(arguments.cfg, arguments.weights), Path(arguments.image).read_bytes()
    command = [sys.executable, "-m", "darknet_py", "serve", arguments.cfg, arguments.weights, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(next(filter(None, (re.search(r"127.0.0.1:(\d+)", line) for line in server.stderr)))[1])
            speeds(detector, port, image)
            if arguments.requests:
                flood(detector, port, image, arguments.requests, psutil.Process(server.pid))
        finally:
            server.terminate()
        print(server.stderr.read())


if __name__ == "__main__":
    main()
