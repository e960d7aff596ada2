import os
import signal
from pathlib import Path

import optuna
import pytest

from cgrl_env.tasks.yahpo.data import FILES
from support import ENCODER

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on the loopback address
os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # Ray Tune would keep Ctrl-C after its run
# The model hub's client overflows on a timeout of more than 24 days, as set to mean "no limit".
os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 10)), 86_400))
# A run in the background ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

optuna.logging.set_verbosity(optuna.logging.WARNING)


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch, tmp_path):
    monkeypatch.setenv("YAHPO_URL", "file:///no-downloads-in-tests")
    monkeypatch.setenv("CHISIEC_URL", "file:///no-downloads-in-tests")
    monkeypatch.setenv("CGRL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def yahpo():
    """Gives a scenario's folder, or skips the test."""

    def folder(scenario):
        for root in filter(None, os.environ.get("YAHPO_DATA", "").split(os.pathsep)):
            if all((Path(root) / scenario / name).is_file() for name in FILES):
                return Path(root) / scenario
        return pytest.skip(f"YAHPO_DATA names no folder with the model of {scenario}")

    return folder


@pytest.fixture(scope="session")
def encoder():
    """Skips the test unless the extra lora is installed, and the model hub can be reached."""
    pytest.importorskip("peft")
    try:
        pytest.importorskip("transformers").AutoConfig.from_pretrained(ENCODER)
    except OSError:
        pytest.skip(f"{ENCODER} can't be downloaded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skips_in_ci((yield))


def _no_skips_in_ci(report):
    expected = hasattr(report, "wasxfail")
    if report.skipped and os.environ.get("CGRL_TEST_EVERYTHING") and not expected:
        report.outcome = "failed"
        report.longrepr = f"Skipped, though everything should be here: {report.longrepr}"
    return report
