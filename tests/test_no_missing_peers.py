import subprocess
import sys
from pathlib import Path

import pytest

SKIP = "pytest.importorskip('absent_peer.part')"


@pytest.mark.parametrize(
    ("suite", "passes"),
    [
        (f"{SKIP}\ndef test_it(): pass", False),
        (f"def test_it(): {SKIP}", False),
        (f"@pytest.fixture\ndef peer(): {SKIP}\ndef test_it(peer): pass", False),
        ("def test_it(): pytest.skip('needs a GPU')", True),
    ],
    ids=["module", "test", "fixture", "hardware"],
)
def test_only_a_skip_for_a_missing_peer_fails(suite, passes, tmp_path):
    (tmp_path / "test_suite.py").write_text(f"import pytest\n{suite}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.no_missing_peers", str(tmp_path)]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert (done.returncode == 0) == passes, done.stdout
    assert ("`make test` installs it" in done.stdout) != passes
