"""Installs the project as users do, and runs it far from the checkout."""

import ast
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from urllib.request import urlopen

import pytest

from tests.servers import CHECKOUT, free_port, guarded, running

# The libraries are already here, so nothing is downloaded.
PIP_OPTIONS = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
SOURCES = ["app", "migrations", "static", "templates"]
FILES = [".gitignore", "README.md", "pyproject.toml", "requirements.txt"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def pip(command, *arguments):
    run(sys.executable, "-m", "pip", command, *PIP_OPTIONS, *arguments)


def wheel(source):
    pip("wheel", "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_plans_and_serves(package, environment, tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "elsewhere"
    for name in SOURCES:
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in FILES:
        shutil.copy(CHECKOUT / name, source)
    pip("install", "--no-compile", "--target", site, package(source))
    shutil.rmtree(source)
    (site / "app/static/installed.txt").write_text("from the installed copy")

    elsewhere.mkdir()
    (elsewhere / "app.py").write_text("raise SystemExit('This is somebody else’s app.')")
    (elsewhere / "results.csv").write_text("period,ad,trials,successes\n1,A,100,10\n1,B,100,10\n")
    apportion, variables, port = site / "bin/apportion", environment | guarded(site), free_port()
    assert "A,0.500000," in run(apportion, "plan", "results.csv", cwd=elsewhere, env=variables)
    with running(
        [apportion, "serve", "--port", str(port)], port, variables, tmp_path / "log", elsewhere
    ) as url:
        static = re.search(r'"(/static/\w+)/app.css"', urlopen(url).read().decode())[1]
        assert urlopen(f"{url}{static}/installed.txt").read() == b"from the installed copy"


def test_requirements_list_every_library_that_the_app_imports():
    nodes = [node for file in CHECKOUT.glob("app/**/*.py") for node in ast.walk(ast.parse(file.read_text()))]
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    libraries = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"app"}
    distributions = packages_distributions()
    needed = {distributions[library][0].lower().replace("_", "-") for library in libraries}
    listed = set(re.findall(r"^[\w-]+", (CHECKOUT / "requirements.txt").read_text().lower(), re.MULTILINE))
    comes_with_flask = {"itsdangerous", "jinja2", "markupsafe", "werkzeug"}
    assert needed - listed - comes_with_flask == set()
