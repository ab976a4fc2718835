"""Libraries that only some features need."""

import importlib.util


def require(module: str, extra: str, purpose: str) -> None:
    """Raise an ImportError with the install command, unless `module` is installed."""
    if importlib.util.find_spec(module) is None:
        package = {"sklearn": "scikit-learn"}.get(module, module)
        raise ImportError(
            f"{purpose} needs {package}. Install it with: pip install {package}"
            f' (or, in thalweg\'s folder: pip install ".[{extra}]")',
            name=module,
        )
