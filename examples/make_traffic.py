#!/usr/bin/env python3
"""Write a capture of made-up TCP and UDP traffic: make_traffic.py OUT.pcap [PACKETS]"""

import random
import struct
import sys
from pathlib import Path

TCP, UDP = 6, 17
SERVICES = [(TCP, 443)] * 6 + [(TCP, 80), (TCP, 22), (TCP, 23), (UDP, 53), (UDP, 53), (UDP, 123)]
NETWORKS = [(192, 0, 2)] * 5 + [(198, 51, 100)] * 4 + [(203, 0, 113)]


def checksum(header: bytes) -> int:
    return 0xFFFF - int.from_bytes(header, "big") % 0xFFFF


def make_packet(chance: random.Random) -> bytes:
    protocol, port = chance.choice(SERVICES)
    payload = chance.randbytes(chance.choice([0, 12, 40, 200]))
    body = struct.pack(">HH", chance.randrange(32768, 61000), port)
    if protocol == TCP:
        body += struct.pack(">IIHHHH", chance.getrandbits(32), 1, 0x5010, 512, 0, 0) + payload
    else:
        body += struct.pack(">HH", 8 + len(payload), 0) + payload
    start = struct.pack(">BBHHHBB", 0x45, 0, 20 + len(body), 0, 0x4000, 64, protocol)
    addresses = bytes([*chance.choice(NETWORKS), chance.randrange(1, 255), 10, 0, 0, 1])
    ip = start + struct.pack(">H", checksum(start + addresses)) + addresses
    return bytes.fromhex("020000000001 020000000002 0800") + ip + body


def write_capture(path: Path, count: int) -> None:
    chance = random.Random(1)
    with path.open("wb") as out:
        out.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for number in range(count):
            packet = make_packet(chance)
            seconds, milliseconds = divmod(number, 1000)
            out.write(struct.pack("<IIII", seconds, milliseconds * 1000, len(packet), len(packet)))
            out.write(packet)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    write_capture(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) == 3 else 10000)
