import pytest


@pytest.fixture
def write_source(tmp_path):
    def write_file(text, name="design.sv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write_file
