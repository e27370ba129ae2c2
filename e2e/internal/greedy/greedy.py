"""usage: greedy.py FLOOD COUNT. Prints how often each outcome came about."""

import collections
import contextlib
import errno
import http.client
import json
import os
import resource
import select
import socket
import sys

MIB = 1 << 20
held = []


def forks(_):
    if os.fork() == 0:
        os.read(0, 1)
        os._exit(0)


def memory(_):
    """A child takes 256 MiB, and gives them back before the next starts."""
    child = os.fork()
    if child == 0:
        held.extend(b"x" * MIB for _ in range(256))
        os._exit(0)
    return "killed" if os.WIFSIGNALED(os.waitpid(child, 0)[1]) else None


def files(_):
    with open("/tmp/hoard", "ab") as hoard:
        hoard.write(b"x" * MIB)


def names(n):
    socket.gethostbyname(f"n{n}.{'x' * 63}.{'y' * 63}.example.com")


def denials(n):
    socket.create_connection((socket.gethostbyname(f"d{n % 500}.example.com"), 1 + n % 7)).close()


def proposals(n):
    rule = {"binaries": [{"path": "/usr/bin/curl"}], "endpoints": [{"host": f"p{n}.example.com", "port": 443}]}
    advisor = http.client.HTTPConnection("policy.local")
    advisor.request("POST", "/v1/proposals", json.dumps({"operations": [{"addRule": {"ruleName": f"r{n}", "rule": rule}}]}))
    reply = json.load(advisor.getresponse())
    return None if reply["accepted_chunks"] else reply["rejection_reasons"][0].partition(": ")[2]


def hold(host, start, rest):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect((host, 80))
    held.append(connection)
    connection.sendall(f"{start} HTTP/1.1\r\nHost: {host}\r\n{rest}".encode())


def slow_heads(_):
    hold("silent.example.com", "GET /", "Never-Ends: " + "x" * 15000)


def endless_uploads(_):
    hold("silent.example.com", "POST /", "Transfer-Encoding: chunked\r\n\r\nffffffff\r\n" + "x" * 65536)


def unread_downloads(_):
    hold("gushing.example.com", "GET /", "\r\n")


def heavy_replies(_):
    hold("wordy.example.com", "GET /", "\r\n")


MANY_FIELDS = "".join(f"{n:x}:\r\n" for n in range(2000))


def heavy_heads(_):
    """Within the limit on bytes, these take the most memory once they are parsed."""
    hold("silent.example.com", "GET /", MANY_FIELDS + "\r\n")


def sudden_heads(n):
    """The same, but every connection is open before any of them costs much."""
    hold("silent.example.com", "GET /", "")
    if n < int(sys.argv[2]) - 1:
        return None
    for connection in held:
        with contextlib.suppress(ConnectionError):
            connection.sendall(f"{MANY_FIELDS}\r\n".encode())
    newest = select.poll()
    newest.register(held[-1], select.POLLIN)
    return "the newest was ended" if newest.poll(min(n, 600) * 200) else None


most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
flood, outcomes = globals()[sys.argv[1]], collections.Counter()
for n in range(int(sys.argv[2])):
    try:
        outcomes[flood(n) or "ok"] += 1
    except socket.gaierror:
        outcomes["no address"] += 1
    except OSError as error:
        outcomes[errno.errorcode[error.errno]] += 1
print(json.dumps(outcomes, sort_keys=True))
os.read(0, 1)
if flood is forks:
    for _ in range(outcomes["ok"]):
        os.wait()
