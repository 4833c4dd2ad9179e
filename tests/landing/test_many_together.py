from tests.landing.support import with_check, work


def test_many_workspaces_are_checked_together_as_a_few_are(repo):
    with_check(repo, "! { test -e w2 && test -e w9 && test -e moved; }")
    for number in range(10):
        work(repo, f"w{number}", {f"w{number}": "x"})
        if number == 4:
            repo.commit({"moved": "x"})

    def check():
        [found] = repo.user.http().post("/api/conflicts/check", json={"project": str(repo.path)}).json()["checks"]
        return len(found["merged"]), found["left_out"], found["breaking"]

    assert check() == (10, [], ["w2", "w9"])
    work(repo, "clash", {"w3": "other"})
    assert check() == (10, ["clash"], ["w2", "w9"])
