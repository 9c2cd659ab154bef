import subprocess
import sys

CHECK = """
import inspect, sys
from monitor.alerts.river_drift import page_hinkley
ours = page_hinkley()
assert "scipy.stats" not in sys.modules
from river.drift import PageHinkley
assert inspect.getsource(ours.update) == inspect.getsource(PageHinkley.update)
"""


def test_it_is_rivers_own_class_without_the_slow_imports():
    subprocess.run([sys.executable, "-c", CHECK], check=True)
