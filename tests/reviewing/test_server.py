"""Only the review's own page can use its server, and ending it in any way loses nothing."""

import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from reviewing.driver import served
from reviewing.slab import layer
from support.slabs import command

from geocrack.reviewing.server import listen

REJECT = {"name": "set", "cracks": [1], "values": {"review": "rejected"}}


def send(url, body=None, **headers):
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc, timeout=60)
    connection.request("POST" if body else "GET", address.path, body and json.dumps(body), headers)
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, content


def test_another_page_can_neither_read_nor_change_anything(folder):
    request = {"revision": 1, "action": REJECT}
    with served(folder) as (url, _):
        root = url.rsplit("/", 2)[0]
        assert urlsplit(url).hostname == "127.0.0.1"
        refused = [
            send(f"{root}/"),
            send(f"{root}/guess/"),
            send(f"{root}/guess/action", request),
            send(url, Host="other.example"),
            send(f"{url}action", request, Origin="http://other.example"),
            send(f"{url}action", request, Origin="null"),
        ]
        assert [status for status, _ in refused] == [403] * len(refused)
        assert send(f"{url}imagery/../summary.json")[0] == 404
        assert layer(folder)["review"].eq("unreviewed").all()
        assert send(f"{url}action", request, Origin=root)[0] == 200


def test_a_value_that_makes_no_sense_is_named(folder):
    action = REJECT | {"values": {"width_mean_mm": -1}}
    with served(folder) as (url, _):
        status, content = send(f"{url}action", {"revision": 1, "action": action})
    assert status == 400 and json.loads(content)["error"].startswith("width_mean_mm")


def test_a_port_in_use_is_named(folder):
    with listen(0) as taken:
        port = taken.getsockname()[1]
        run = command("review", folder, "--port", port, "--no-browser")
    assert run.exit_code != 0 and f"--port {port}: it cannot be used" in run.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl+C cannot be sent to one process")
@pytest.mark.parametrize(("ending", "cracks_exported"), [("SIGKILL", 3), ("SIGINT", 2)])
def test_a_kill_loses_nothing_and_ctrl_c_updates_every_file(folder, ending, cracks_exported):
    words = [sys.executable, "-m", "geocrack", "review", folder, "--no-browser", "--reviewer", "Bo"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert send(f"{url}action", {"revision": 1, "action": REJECT})[0] == 200
        finally:
            process.send_signal(getattr(signal, ending))

    assert layer(folder).loc[1, ["review", "reviewer"]].tolist() == ["rejected", "Bo"]
    assert len(json.loads((folder / "cracks.geojson").read_bytes())["features"]) == cracks_exported
