import pytest


@pytest.fixture(params=["", 'worktrees_dir = ".minionry/worktrees"\n'], ids=["outside", "inside"])
def repo(repo, request):
    """Every test of workspaces runs with the trees outside the repository, and with them inside."""
    configure = repo.configure

    def configure_in_place(text, **options):
        configure(text if "worktrees_dir" in text else request.param + text, **options)

    repo.configure = configure_in_place
    repo.trees_inside = bool(request.param)
    if request.param:
        repo.configure("", trust=False)
    return repo
