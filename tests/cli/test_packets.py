"""Packets in files of test cases."""

from harness import BUILD, Desk

FIREWALL = BUILD / "examples/firewall.o"


def test_built_packets_have_right_checksums(desk: Desk) -> None:
    # Worked out by hand from RFCs 768, 791 and 8200.
    ethernet = "020000000002 020000000001"
    cases = f"""test v6
      packet ipv6 src=::1 dst=::2 / udp sport=1 dport=2 / hex 01
      expect packet hex {ethernet} 86dd 60000000 00091140 {1:032x} {2:032x} 0001 0002 0009 fed6 01
    test v4
      packet vlan tag=5 / ipv4 src=0.0.0.1 dst=0.0.0.2 / icmp
      expect packet hex {ethernet} 8100 0005 0800 4500001c 00000000 40017adf 00000001 00000002 /
        hex 0800f7ff 00000000"""
    desk.write("a.skep", cases)
    assert "2 of 2" in desk.skep("test", "a.skep", "--object", FIREWALL).stdout
