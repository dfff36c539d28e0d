"""Runs a command on the accounts node0, node1… with parallel-ssh, and prints how many seconds that took.

Arguments: the port, how many accounts, the command, and the line that it must print.
"""

import sys
import time

from pssh.clients import ParallelSSHClient
from pssh.config import HostConfig

port, count, command, expected = sys.argv[1:]
accounts = [HostConfig(port=int(port), user=f"node{n}", private_key="../id") for n in range(int(count))]
start = time.monotonic()
client = ParallelSSHClient(["127.0.0.1"] * len(accounts), host_config=accounts, pool_size=len(accounts), allow_agent=False)
for output in client.run_command(command):
    assert list(output.stdout) == [expected]
print(time.monotonic() - start)
