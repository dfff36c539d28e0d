"""Convoi as the controller, on whichever system runs it, against an SSH server on loopback that has a POSIX shell.

The Rust tests need Linux. These run on Linux, macOS and Windows, and with `--wine` on a Windows build under Wine.
Each class names the systems that it is for, and the run starts by saying which it leaves out.
"""

import argparse
import hashlib
import http.cookiejar
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
import uuid
from pathlib import Path

parser = argparse.ArgumentParser()
for option in ("--program", "--port", "--user", "--key"):
    parser.add_argument(option, required=True)
parser.add_argument("--folder", default=".", help="on the server")
parser.add_argument("--wine", action="store_true")
given, for_unittest = parser.parse_known_args()

SYSTEM = "wine" if given.wine else sys.platform
IS_WINDOWS = SYSTEM in ("wine", "win32")
RUNNER = ["wine"] if given.wine else []
DRIVE = Path(os.environ["WINEPREFIX"], "drive_c") if given.wine else None
LONGEST_WAIT = 120


def native(path):
    """As Convoi's system writes it."""
    return "C:\\" + str(path.relative_to(DRIVE)).replace("/", "\\") if given.wine else str(path)


def until(what, holds):
    deadline = time.monotonic() + LONGEST_WAIT
    while not holds():
        assert time.monotonic() < deadline, f"never happened: {what}"
        time.sleep(0.1)


class Controller(unittest.TestCase):
    """A home, a working folder and a daemon of its own. `self.remote` is a new folder on the server `web`."""

    prefix = "convoi é "

    def setUp(self):
        self.top = Path(tempfile.mkdtemp(prefix=self.prefix, dir=DRIVE)).resolve()
        self.addCleanup(shutil.rmtree, self.top, ignore_errors=True)
        self.work = self.top / "work"
        self.work.mkdir()
        shutil.copy(given.key, self.top / "key")
        self.place = f"host = '127.0.0.1'\r\nport = {given.port}\r\nuser = '{given.user}'\r\n"
        self.configure(f"\ufeff[servers.web]\r\n{self.place}key = 'key'")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("CONVOI", "SSH_", "XDG"))}
        self.env |= {"CONVOI_LANG": "en", "CONVOI_CONFIG": native(self.top / "config.toml")}
        self.env |= {"CONVOI_DATA_DIR": native(self.top / "data"), "LC_ALL": "C.UTF-8"}
        # Wine sets the profile itself, to a folder of its throw-away prefix.
        self.home = next(DRIVE.glob("users/*/AppData")).parent if given.wine else self.top
        self.env |= {} if given.wine else {"HOME": str(self.top), "USERPROFILE": str(self.top)}
        shutil.rmtree(self.home / ".ssh", ignore_errors=True)
        self.addCleanup(self.run_convoi, "daemon", "stop")
        self.remote = f"{given.folder}/trial-{uuid.uuid4().hex}"
        self.assertEqual(self.run_convoi("exec", "web", "--", f"mkdir {self.remote}").stderr, b"")

    def configure(self, more):
        with open(self.top / "config.toml", "a", encoding="utf-8", newline="") as config:
            config.write(more + "\r\n")

    def run_convoi(self, *words, sent=b""):
        return self.run_program(given.program, *words, env=self.env, input=sent)

    def run_program(self, *command, **options):
        options |= {"cwd": self.work, "timeout": LONGEST_WAIT, "stdout": subprocess.PIPE}
        if not given.wine:
            return subprocess.run(command, check=False, stderr=subprocess.PIPE, **options)
        # Wine hands its own stderr down to the daemon, so a pipe would never end.
        with tempfile.TemporaryFile() as errors:
            ran = subprocess.run(["wine", *command], check=False, stderr=errors, **options)
            errors.seek(0)
            ran.stderr = errors.read()
        return ran

    def result(self, *words):
        ran = self.run_convoi("--json", *words)
        self.assertTrue(ran.stdout, ran.stderr)
        return json.loads(ran.stdout)

    def succeeds(self, *words):
        result = self.result(*words)
        self.assertIsNone(result.get("error"), result)
        return result

    def on_server(self, command):
        return self.succeeds("exec", "web", "--", f"cd {self.remote} && {command}")["stdout"]

    def as_agent(self, tool, **arguments):
        """Through `convoi mcp`, whose working folder is then the agent's only root."""
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        messages = [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}},
        ]
        command = [*RUNNER, given.program, "mcp", "--toolsets", "all"]
        with subprocess.Popen(command, cwd=self.work, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mcp:
            mcp.stdin.write("".join(json.dumps({"jsonrpc": "2.0", **it}) + "\n" for it in messages).encode())
            mcp.stdin.flush()
            answer = next(message for message in map(json.loads, mcp.stdout) if message.get("id") == 2)
        return json.loads(answer["result"]["content"][0]["text"])

    def read_as_agent(self, path):
        return self.as_agent("file_read", source={"type": "local", "path": path})

    def assert_refused(self, result, *codes):
        self.assertIn(result.get("error", {}).get("code"), codes, result)

    def kill_daemon(self):
        pid = self.result("daemon", "status")["pid"]
        if IS_WINDOWS:
            self.run_program("taskkill", "/f", "/pid", str(pid)).check_returncode()
        else:
            os.kill(pid, signal.SIGKILL)
        until("the daemon has gone", lambda: not self.result("daemon", "status")["running"])

    def files_in(self, name):
        top = self.work / name
        return {path.relative_to(top).as_posix(): path.read_text() for path in top.rglob("*") if path.is_file()}


class AnySystem(Controller):
    systems = ("linux", "darwin", "win32", "wine")

    def test_a_command_gives_its_bytes_and_its_exit_code(self):
        command = r"cat; printf '\377'; echo été >&2; exit 3"
        ran = self.run_convoi("exec", "--stdin", "web", "--", command, sent=b"a\r\nb\n\x1a")
        self.assertEqual((ran.returncode, ran.stdout), (3, b"a\r\nb\n\x1a\xff"))
        self.assertIn("été\n".encode(), ran.stderr)
        self.assertEqual(self.as_agent("task_exec", alias="web", cmd="echo hi")["stdout"], "hi\n")

    def test_a_command_outlives_a_killed_daemon_and_runs_once(self):
        waiting = f"cd {self.remote}; echo ran >>log; echo a; until [ -e go ]; do sleep 0.1; done; echo b"
        job = self.succeeds("exec", "--detach", "web", "--", waiting)["id"]
        until("it runs", lambda: self.result("status", job).get("stdout") == "a\n")
        self.kill_daemon()
        self.on_server("touch go")
        self.assertEqual(self.succeeds("wait", job)["stdout"], "a\nb\n")
        self.assertEqual(self.on_server("cat log"), "ran\n")
        self.assertTrue(self.result("audit", "verify")["ok"])

    def test_a_tree_goes_up_and_comes_back_and_a_second_sync_copies_nothing(self):
        # Past the 260 characters of Windows' usual paths. Wine cannot resolve a folder that is so long by itself.
        deep = "a long folder name/" * 8 + "a long file name" * 9
        files = {"été.txt": "1", "sub/b": "2", deep: "3"}
        for name, content in files.items():
            (self.work / "site" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / "site" / name).write_text(content)
        for source, destination in (native(self.work / "site"), f"web:{self.remote}/s"), (f"web:{self.remote}/s", "back"):
            self.assertEqual(self.succeeds("sync", "--verify", source, destination)["files_copied"], 3)
            self.assertEqual(self.succeeds("sync", source, destination)["files_copied"], 0)
        self.assertEqual(self.files_in("back"), files)
        self.assert_refused(self.result("cp", f"web:{self.remote}/s/sub/b", "back/été.txt"), "exists")
        self.assertEqual(self.succeeds("cp", os.path.join("site", "*.txt"), f"web:{self.remote}/g/")["files_copied"], 1)
        self.on_server("rm s/sub/b && rmdir s/sub")
        self.assertEqual(self.succeeds("sync", "--delete", f"web:{self.remote}/s", "back")["files_deleted"], 1)
        self.assertFalse((self.work / "back/sub").exists())

    def test_a_download_goes_on_after_a_kill(self):
        content = os.urandom(24 << 20)
        (self.work / "large").write_bytes(content)
        self.succeeds("cp", "large", f"web:{self.remote}/")
        job = self.succeeds("cp", "--detach", "--limit-rate", "2M", f"web:{self.remote}/large", "again")["id"]
        until("half has come", lambda: self.result("status", job).get("progress", {}).get("bytes", 0) > 12 << 20)
        self.kill_daemon()
        self.assertGreater(self.succeeds("wait", job)["bytes_resumed"], 0)
        self.assertEqual((self.work / "again").read_bytes(), content)
        self.assertEqual(sorted(path.name for path in self.work.iterdir()), ["again", "large"])

    def test_the_fence_keeps_an_agent_in_its_roots_and_from_convois_own_files(self):
        (self.work / "own.txt").write_text("mine")
        (self.top / "outside.txt").write_text("secret")
        os.link(self.top / "config.toml", self.work / "linked.toml")
        self.assertEqual(self.read_as_agent("own.txt")["content"], "mine")
        for path in "../outside.txt", native(self.top / "outside.txt"), "linked.toml":
            self.assert_refused(self.read_as_agent(path), "denied")
        self.configure(f"[local]\r\nroots = ['{native(self.top)}']")
        self.assertEqual(self.read_as_agent("../outside.txt")["content"], "secret")
        for path in "../config.toml", "../CONFIG.TOML", "../Data/audit.jsonl", "../key":
            self.assert_refused(self.read_as_agent(path), "denied")

    def test_a_local_file_is_edited_and_the_edit_undone(self):
        (self.work / "app.conf").write_bytes(b"port = 80\r\n")
        source = {"type": "local", "path": "app.conf"}
        edited = self.as_agent("file_edit", source=source, old_string="80", new_string="8080", backup=True)
        self.assertEqual((self.work / "app.conf").read_bytes(), b"port = 8080\r\n", edited)
        undone = self.as_agent("file_undo", backup=edited["backup"]["snapshot_id"])
        self.assertEqual((self.work / "app.conf").read_bytes(), b"port = 80\r\n", undone)

    def test_the_dashboard_signs_a_browser_in(self):
        cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
        with browser.open(self.succeeds("dashboard")["url"]) as page:
            self.assertIn(b"main.js", page.read())

    def test_a_queue_is_backed_up_exported_and_purged(self):
        job = self.succeeds("exec", "web", "--", "seq 50000")["id"]
        self.succeeds("export", "export")
        self.succeeds("backup", "backup")
        self.succeeds("call", "task_purge", '{"status": "all_terminal", "dry_run": false}')
        self.assert_refused(self.result("status", job), "unknown_id")
        (self.work / "cut").write_bytes((self.work / "export").read_bytes().split(b"\n")[0] + b"\n")
        self.assert_refused(self.result("restore", "cut"), "bad_archive")
        self.assertEqual(self.succeeds("restore", "export")["restored"], 2)
        self.succeeds("daemon", "stop")
        self.env["CONVOI_DATA_DIR"] = native(self.top / "restored")
        self.succeeds("restore", "backup")
        self.assertTrue(self.run_convoi("logs", job).stdout.endswith(b"\n50000\n"))

    def test_a_pickup_takes_each_file_once(self):
        self.on_server("printf 1 >a.csv")
        for count in 1, 0:
            taken = self.succeeds("cp", "--pickup", "--settle", "0s", f"web:{self.remote}/*.csv", "orders/")
            self.assertEqual((taken["files_copied"], self.files_in("orders")), (count, {"a.csv": "1"}))

    def test_a_secret_comes_from_a_command_of_this_system(self):
        self.configure("[secrets.token]\r\nvalue = { command = 'echo s3cret-value' }")
        self.assertEqual(self.succeeds("exec", "--secret-env", "T=token", "web", "--", "echo ${#T}")["stdout"], "12\n")


class IgnoringCase(Controller):
    systems = ("darwin", "win32", "wine")

    def test_names_that_differ_only_in_case_overwrite_nothing(self):
        (self.work / "in").mkdir()
        (self.work / "in/notes").write_text("mine")
        # The server's own filesystem may ignore case too, so each pair comes from two of its folders.
        self.on_server("mkdir one two; printf 1 >one/README; printf 2 >two/readme; printf 3 >one/NOTES")
        for _ in range(2):
            copied = self.result("sync", f"web:{self.remote}/*/[Rr]*", "in")
            self.assertEqual([it["error"]["code"] for it in copied["failed_files"]], ["exists"], copied)
        copied = self.result("sync", f"web:{self.remote}/one", "in")
        self.assertIn("letter case", copied["failed_files"][0]["error"]["message"])
        self.assertEqual(self.files_in("in"), {"README": "1", "notes": "mine"})

    def test_patterns_ignore_case_and_what_they_exclude_is_never_overwritten(self):
        (self.work / "in").mkdir()
        for name in "NOTES.TXT", "KEEP.LOG", "Ж":
            (self.work / "in" / name).write_text("mine")
        self.on_server("printf new | tee notes.txt ж a")
        excluded = [word for pattern in ("NOTES.TXT", "*.log", "Ж") for word in ("--exclude", pattern)]
        copied = self.result("sync", "--delete", *excluded, f"web:{self.remote}", "in")
        self.assertEqual([it["error"]["code"] for it in copied["failed_files"]], ["exists"], copied)
        self.assertEqual(self.files_in("in"), {"NOTES.TXT": "mine", "KEEP.LOG": "mine", "Ж": "mine", "a": "new"})
        self.assertEqual(self.succeeds("cp", "in/*.log", f"web:{self.remote}/")["files_copied"], 1)


class Windows(Controller):
    systems = ("win32", "wine")

    def test_a_name_that_windows_cannot_hold_is_refused_and_the_rest_is_copied(self):
        names = ["a.txt:stream", "a.txt.", "a.txt ", "nul", "COM1.log", r"..\escaped", "what?", "D:x"]
        self.on_server("mkdir d; printf good >d/a.txt; " + "; ".join(f"printf bad >'d/{name}'" for name in names))
        copied = self.result("sync", f"web:{self.remote}/d", "in")
        self.assertEqual((copied["status"], copied["files_failed"]), ("failed", len(names)))
        for failure in copied["failed_files"]:
            self.assertIn("Windows cannot hold the name", failure["error"]["message"])
        self.assertEqual(self.files_in("."), {"in/a.txt": "good"})
        self.assertIn("nul", self.result("cp", f"web:{self.remote}/d/nul", "in")["error"]["message"])

    def test_a_drive_is_never_a_server(self):
        (self.work / "a.txt").write_text("1")
        path = native(self.work / "a.txt")
        self.configure(f"[servers.{path[0]}]\r\n{self.place}key = 'key'")
        for number, spelling in enumerate([path, path.replace("\\", "/"), "\\\\?\\" + path, path[2:], ".\\a.txt"]):
            self.assertEqual(self.succeeds("cp", spelling, f"web:{self.remote}/{number}")["files_copied"], 1)
        self.assert_refused(self.result("cp", "Q:a.txt", "web:"), "bad_argument")

    def test_uploads_get_usual_modes_and_keep_those_that_they_replace(self):
        (self.work / "up/sub").mkdir(parents=True)
        for name in "page", "run.sh", "secret":
            (self.work / "up" / name).write_text("new")
        self.on_server("mkdir up; printf older >up/secret; chmod 600 up/secret")
        self.succeeds("sync", "up", f"web:{self.remote}/up")
        self.assertEqual(self.on_server("cd up; stat -c %a page run.sh secret sub").split(), ["644", "755", "600", "755"])
        self.assertEqual(self.succeeds("sync", "up", f"web:{self.remote}/up")["files_copied"], 0)

    def test_the_fence_holds_against_every_spelling(self):
        (self.top / "outside.txt").write_text("secret")
        (self.work / "own.txt").write_text("mine")
        outside, own = native(self.top / "outside.txt"), native(self.work / "own.txt")
        for path in own.upper(), own.lower(), "\\\\?\\" + own:
            self.assertEqual(self.read_as_agent(path).get("content"), "mine", path)
        share = "\\\\localhost\\" + outside.replace(":", "$")
        for path in outside.upper(), "\\\\?\\" + outside, "\\\\.\\" + outside, outside[2:], "..\\outside.txt", share:
            self.assert_refused(self.read_as_agent(path), "denied")
        self.configure(f"[local]\r\nroots = ['{native(self.top)}']")
        self.on_server("printf bad >bad")
        config = (self.top / "config.toml").read_bytes()
        for name in "config.toml::$DATA", "config.toml:x", "config.toml.", "config.toml ", "Config.Toml", "data.\\x":
            self.assertNotIn("content", self.read_as_agent(f"..\\{name}"))
            asked = {"alias": "web", "remote": f"{self.remote}/bad", "local": f"..\\{name}", "force": True}
            self.assert_refused(self.as_agent("task_transfer", direction="download", **asked), "denied", "file_error")
        self.assertEqual((self.top / "config.toml").read_bytes(), config)

    def test_the_fence_holds_against_a_junction(self):
        (self.top / "closed").mkdir()
        (self.top / "closed/secret").write_text("secret")
        if given.wine:
            # Wine 8 makes no junction, but shows a link to a folder as one.
            (self.work / "way").symlink_to(self.top / "closed")
        else:
            subprocess.run(["cmd", "/c", "mklink", "/j", self.work / "way", self.top / "closed"], check=True)
        self.assert_refused(self.read_as_agent("way\\secret"), "denied")
        self.on_server("printf bad >bad")
        asked = {"alias": "web", "remote": f"{self.remote}/bad", "local": "way\\", "force": True}
        self.assert_refused(self.as_agent("task_transfer", direction="download", **asked), "denied")
        self.assertEqual([path.name for path in (self.top / "closed").iterdir()], ["secret"])


class AtLogin(Controller):
    systems = ("win32", "wine")
    # Wine's cmd.exe ignores `chcp`, and so misreads accents.
    prefix = "convoi " if given.wine else Controller.prefix

    def test_the_script_for_login_starts_the_daemon(self):
        self.succeeds("daemon", "stop")
        script = self.run_convoi("--data-dir", self.env["CONVOI_DATA_DIR"] + "\\", "daemon", "service").stdout
        (self.work / "convoi.cmd").write_bytes(script)
        bare = {name: value for name, value in self.env.items() if not name.startswith("CONVOI")}
        self.run_program("cmd", "/c", ".\\convoi.cmd", env=bare).check_returncode()
        self.assertTrue(self.result("daemon", "status")["running"])


class DaemonPipe(Controller):
    """Wine has one account, so this reads the pipe's rules, with a program that `scripts/test-windows` builds."""

    systems = ("wine",)

    def test_only_its_owner_is_let_in(self):
        account = "S-1-5-21-0-0-0-1000"
        folder = hashlib.sha256(("\\\\?\\" + self.env["CONVOI_DATA_DIR"]).encode()).hexdigest()[:24]
        rules = self.run_program("pipe-access", rf"\\.\pipe\convoi-{account}-{folder}").stdout.decode().strip()
        self.assertRegex(rules, rf"^O:{account}D:P?\(A;;\w+;;;{account}\)$")


class OpenSshStandIns(Controller):
    """Windows' own ssh.exe and agent would read and change the profile of whoever runs the tests."""

    systems = ("wine",)

    def test_ssh_config_and_known_hosts_are_those_of_the_profile(self):
        folder = self.home / ".ssh"
        self.assertIn("127.0.0.1", (folder / "known_hosts").read_text())
        shutil.copy(given.key, folder / "id other")
        (folder / "config").write_bytes(b"Host other\r\n  HostName 127.0.0.1\r\n")
        answer = [
            f"hostname 127.0.0.1\nport {given.port}\nuser {given.user}\nidentityfile ~\\.ssh\\id other",
            f"userknownhostsfile {native(folder)}/first hosts {native(folder)}\\second",
            "globalknownhostsfile __PROGRAMDATA__\\ssh/ssh_known_hosts __PROGRAMDATA__\\ssh/ssh_known_hosts2",
            "pubkeyauthentication true\nstricthostkeychecking accept-new\n",
        ]
        (folder / "answer").write_text("\n".join(answer))
        self.assertEqual(self.succeeds("exec", "other", "--", "echo hi")["stdout"], "hi\n")
        self.assertIn("127.0.0.1", (folder / "first hosts").read_text())

    def test_a_key_comes_from_the_agents_pipe(self):
        self.configure(f"[servers.keyless]\r\n{self.place}")
        self.assertIn("openssh-ssh-agent", json.dumps(self.result("exec", "keyless", "--", "true")["error"]))
        address = self.top / "agent"
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL)
        self.addCleanup(lambda: (agent.terminate(), agent.wait()))
        until("the agent listens", address.exists)
        subprocess.run(["ssh-add", "-q", given.key], env={**os.environ, "SSH_AUTH_SOCK": str(address)}, check=True)
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(str(address))
            with subprocess.Popen(["wine", "agent-pipe"], stdin=line, stdout=line, stderr=subprocess.PIPE) as pipe:
                try:
                    self.assertEqual(pipe.stderr.readline(), b"ready\n")
                    self.assertEqual(self.succeeds("exec", "keyless", "--", "echo hi")["stdout"], "hi\n")
                finally:
                    pipe.kill()


def load_tests(loader, _tests, _pattern):
    kinds = Controller.__subclasses__()
    print(f"Not for {SYSTEM}:", ", ".join(it.__name__ for it in kinds if SYSTEM not in it.systems) or "none", flush=True)
    return unittest.TestSuite(loader.loadTestsFromTestCase(kind) for kind in kinds if SYSTEM in kind.systems)


unittest.main(argv=[sys.argv[0], "--verbose", *for_unittest])
