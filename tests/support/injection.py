"""Code that the real daemon runs before its own, to move its clocks or plant a fault."""


def inject(sandbox, code):
    (sandbox.folder / "sitecustomize.py").write_text(code)
    sandbox.env["PYTHONPATH"] = str(sandbox.folder)
