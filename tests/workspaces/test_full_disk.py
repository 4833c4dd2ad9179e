import os
import shutil

from tests.support.machine import mounted
from tests.support.user import User

PAGE = 4096


def test_wherever_the_disk_fills_a_name_that_was_refused_can_be_had_afterwards(tmp_path):
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=16m", "none") as disk:
        user = User(disk)
        user.configure("min_free_gb = 0")
        repo, refused = user.repository(disk / "repo"), 0
        try:
            with user.http() as http:
                for pages in range(10):
                    asked = {"project": str(repo.path), "name": f"w{pages}"}
                    repo.ok("workspace", "warm")
                    with (disk / "filling").open("wb") as filling:
                        os.posix_fallocate(filling.fileno(), 0, shutil.disk_usage(disk).free - pages * PAGE)
                    first = http.post("/api/workspaces", json=asked)
                    (disk / "filling").unlink()
                    if first.is_error:
                        refused += 1
                        assert first.status_code == 507, first.text
                        assert http.post("/api/workspaces", json=asked).is_success, pages
            assert refused and len(repo.json("workspace", "list")) == 10
        finally:
            user.close()
