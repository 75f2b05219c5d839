import pytest

pytest.importorskip("pytestqt")


@pytest.fixture(scope="session")
def qapp_args():
    """A style that is set later goes through every widget that earlier tests have left."""
    return ["normscope", "-style", "Fusion"]


@pytest.fixture
def store(tmp_path_factory):
    """The folder in which this test's windows keep unsaved work."""
    return tmp_path_factory.mktemp("data") / "unsaved"


@pytest.fixture
def start(qtbot, tmp_path, monkeypatch, store):
    """Open the window as a command line would, in an empty folder."""
    from PySide6.QtCore import QSettings, Qt
    from PySide6.QtWidgets import QApplication

    from normscope.kernels import compiled_backend
    from normscope_app.cli import parser_for
    from normscope_app.cli.window import start_of
    from normscope_app.gui import presenter
    from normscope_app.gui.window import Window
    from user import User

    compiled_backend()  # Or NumPy would stand in for the kernels in each process's first test.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(presenter, "SETTLE_MS", 10)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)

    def opened(*words, resumes=False):
        arguments = parser_for(None).parse(list(map(str, words)))
        preferences = QSettings(str(store.with_name("preferences.ini")), QSettings.Format.IniFormat)
        window = Window(preferences=preferences, work_folder=store)
        qtbot.addWidget(window, before_close_func=Window.close_without_asking)
        window.show()
        window.set_presenting(arguments.present, full_screen=False)
        window.start(start_of(arguments), resumes)
        user = User(qtbot, window)
        user.wait()
        return user

    return opened


@pytest.fixture(autouse=True)
def _no_job_may_crash(caplog):
    yield
    assert [r.exc_text for r in caplog.get_records("call") if r.name.startswith("normscope")] == []
