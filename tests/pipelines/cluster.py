import json
import os
import subprocess
import sys
import time


class Cluster:
    """A Dask scheduler and its workers on loopback, each in a folder of its own."""

    def __init__(self, folders):
        self._folders, self._processes = folders, []
        announced = folders.mktemp("dask") / "scheduler.json"
        self._start("scheduler", "--port=0", "--scheduler-file", announced)
        deadline = time.monotonic() + 60
        while not (announced.exists() and announced.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline, "the Dask scheduler did not start"
            time.sleep(0.05)
        self.address = json.loads(announced.read_text())["address"]
        self.pid = self._processes[0].pid

    def add_workers(self, count):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            wanted = len(client.nthreads()) + count
            for _ in range(count):
                self._start("worker", self.address, "--nthreads=1", "--no-nanny")
            client.wait_for_workers(wanted, timeout=60)

    def stop(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, *arguments):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        folder = self._folders.mktemp("dask")
        with open(folder / "log.txt", "w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *local],
                cwd=folder,
                env=os.environ | {"TMPDIR": str(folder)},
                stderr=log,
            )
        self._processes.append(process)
