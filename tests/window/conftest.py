import pytest

pytest.importorskip("pytestqt")


@pytest.fixture
def start(qtbot, tmp_path, monkeypatch):
    """Open the window as a command line would, in an empty folder."""
    from PySide6.QtCore import Qt
    from PySide6.QtWidgets import QApplication

    from normscope_app.cli import parser_for
    from normscope_app.labs import lab
    from normscope_app.launch import Start
    from normscope_app.window import Window
    from user import User

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lab, "SETTLE_MS", 10)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    QApplication.setStyle("Fusion")

    def opened(*words):
        window = Window()
        qtbot.addWidget(window)
        window.show()
        Start(parser_for(None).parse_args(list(map(str, words)))).begin_in(window)
        user = User(qtbot, window)
        user.wait()
        return user

    return opened


@pytest.fixture(autouse=True)
def _no_job_may_crash(caplog):
    yield
    assert [r.exc_text for r in caplog.get_records("call") if r.name.startswith("normscope")] == []
