"""Servers on a port of loopback, for the key id.pub. Their paths are this machine's.

Arguments: the port, then `plain`, `gateway`, `drop_box`, `device`, `closing` or `old`.
"""

import asyncio
import os
import shutil
import sys

import asyncssh


class Gateway(asyncssh.SFTPServer):
    """Renames nothing, sets no attribute, makes no link, and has two files open at most."""

    open_files = 0

    def refuse(self, *_):
        raise asyncssh.SFTPOpUnsupported("not on this gateway")

    rename = posix_rename = setstat = fsetstat = symlink = fsync = refuse

    def open(self, path, flags, attributes):
        if self.open_files == 2:
            raise asyncssh.SFTPFailure("too many open files")
        file = super().open(path, flags, attributes)
        self.open_files += 1
        return file

    def close(self, file):
        self.open_files -= 1
        super().close(file)


class DropBox(asyncssh.SFTPServer):
    """Moves each file that was written to the folder `taken` as it is closed, and notes its name in `taken.log`."""

    def close(self, file):
        super().close(file)
        if "w" in file.mode or "x" in file.mode:
            shutil.move(os.fsdecode(file.name), os.path.join("taken", os.path.basename(os.fsdecode(file.name))))
            with open("taken.log", "ab") as log:
                log.write(os.path.basename(file.name) + b"\n")


async def page(process, lines):
    for number, line in enumerate(lines):
        if number and number % 10 == 0:
            process.stdout.write(" --More-- ")
            await process.stdin.read(1)
            process.stdout.write("\b" * 10 + " " * 10 + "\b" * 10)
        process.stdout.write(line + "\r\n")


async def typed_line(process):
    line = ""
    while (key := await process.stdin.read(1)) not in ("\n", "\r", ""):
        process.stdout.write(key)
        line += key
    process.stdout.write("\r\n")
    return line if key else "exit"


async def device(process):
    """A switch's command line, which notes what it is told in `typed.log`."""
    prompt = "sw1#"
    process.stdout.write("Welcome\r\n")
    while True:
        process.stdout.write(prompt)
        line = await typed_line(process)
        with open("typed.log", "a") as log:  # noqa: ASYNC230
            log.write(f"{prompt}{line}\n")
        if line == "exit":
            return process.close()
        if line == "show run":
            await page(process, [f"interface {number}" for number in range(25)])
        elif line in ("configure", "end"):
            prompt = "sw1(config)#" if line == "configure" else "sw1#"
        elif line == "ping":
            while await process.stdin.read(1) not in ("\x03", ""):
                pass
        elif not line.startswith("vlan"):
            process.stdout.write("% Invalid input detected\r\n")


class ShellOnly(asyncssh.SSHServerProcess):
    def exec_requested(self, _):
        return False


class Device(asyncssh.SSHServer):
    def session_requested(self):
        return ShellOnly(device, None, 3, False)


class Closing(asyncssh.SSHServer):
    def connection_made(self, connection):
        self.connection = connection

    def session_requested(self):
        self.connection.disconnect(asyncssh.DISC_BY_APPLICATION, "Closed for maintenance")
        return False


KINDS = {
    "plain": {"sftp_factory": True},
    "gateway": {"sftp_factory": Gateway},
    "drop_box": {"sftp_factory": DropBox},
    "device": {"server_factory": Device},
    "closing": {"server_factory": Closing},
    "old": {
        "sftp_factory": True,
        "signature_algs": ["ssh-rsa"],
        "kex_algs": ["diffie-hellman-group14-sha1"],
        "encryption_algs": ["aes128-cbc"],
        "mac_algs": ["hmac-sha1"],
    },
}


async def main(port, kind):
    await asyncssh.listen(
        "127.0.0.1",
        int(port),
        server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
        authorized_client_keys="../id.pub",
        line_editor=False,
        **KINDS[kind],
    )
    await asyncio.Future()


asyncio.run(main(*sys.argv[1:]))
