"""asyncssh's SFTP server on a port of loopback, for the key id.pub. Its paths are this machine's."""

import asyncio
import sys

import asyncssh


async def main():
    await asyncssh.listen(
        "127.0.0.1",
        int(sys.argv[1]),
        server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
        authorized_client_keys="../id.pub",
        sftp_factory=True,
    )
    await asyncio.Future()


asyncio.run(main())
