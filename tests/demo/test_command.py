from tests.support.process import Monitor


def test_the_demo_serves_its_history_and_leaves_nothing_behind(tmp_path):
    with Monitor("demo", environment={"TMPDIR": str(tmp_path)}) as demo:
        demo.wait_until(lambda: demo.get("/readyz").status == 200)
        recall = demo.metrics().by("basis", "monitor_recall", model="champion", window="7d")
        assert recall.keys() == {"final", "projected"}
        assert demo.terminate() == 0
        assert demo.url in demo.log()
        assert [path.name for path in demo.folder.iterdir()] == ["log"]
    assert not list(tmp_path.iterdir())
