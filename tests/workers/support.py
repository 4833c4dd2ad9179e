"""A daemon on Postgres, and workers that each have a home and a clone of their own."""

import signal
import subprocess
from contextlib import ExitStack

from tests.support import stand_in_agent
from tests.support.machine import eventually
from tests.support.user import User


class Host(User):
    """Its tasks find its name in $HOST_NAME."""

    def __init__(self, root, url, settings=""):
        super().__init__(root)
        self.name, self.process = root.name, None
        self.env |= {"MINIONRY_DATABASE_URL": url, "HOST_NAME": self.name}
        self.configure(settings)

    def start(self, *options):
        with (self.root / "said").open("a") as said:
            arguments = ("worker", "--name", self.name, "--json", *options)
            self.process = self.at(self.root).start(*arguments, stderr=said, stdout=subprocess.PIPE)
        return self

    def ready(self):
        assert self.process.stdout.readline(), self.said()
        return self

    def said(self):
        return (self.root / "said").read_text()

    def stop(self, number=signal.SIGTERM):
        with self.process:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(number)
            return self.process.wait(60)

    def close(self):
        if self.process and self.process.poll() is None:
            self.stop()
        super().close()


class Team:
    def __init__(self, root, postgres):
        self.postgres, self.database = postgres, postgres.new_database()
        self.root, self.hosts = root, {}
        self.owner = User(root / "owner")
        self.owner.env["MINIONRY_DATABASE_URL"] = postgres.url(self.database)
        self.here = self.owner.at(self.owner.root)
        self.here.ok("status")

    def add(self, name, *options, settings=stand_in_agent.CONFIG, port=None):
        self.hosts[name] = Host(self.root / name, self.postgres.url(self.database, port), settings)
        return self.hosts[name].start(*options)

    def project(self, path, **options):
        """A repository whose origin is new and empty."""
        repo = self.owner.repository(path / "repo", **options)
        repo.git("init", "--quiet", "--bare", path / "origin.git")
        repo.git("remote", "add", "origin", "../origin.git")
        repo.configure("spares = 0", trust=False)
        return repo

    def states(self):
        return {each["name"]: each["state"] for each in self.here.json("workers")}

    def reaches(self, **states):
        eventually(lambda: self.states().items() >= states.items(), 60)

    def close(self):
        with ExitStack() as closing:
            for user in (self.owner, *self.hosts.values()):
                closing.callback(user.close)


def on_origin(repo):
    return repo.git("ls-remote", "origin")
