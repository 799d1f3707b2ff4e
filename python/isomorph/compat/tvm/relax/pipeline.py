"""`tvm.relax.pipeline`. Every build runs isomorph's own pipeline, so these have nothing to add."""

from isomorph.compat._alias import refuse_other_names
from isomorph.compat.tvm.target import Target
from isomorph.compat.tvm.transform import Pass, Sequential

__getattr__ = refuse_other_names(__name__)


def get_default_pipeline(target: str | Target) -> Pass:
    return Sequential(name=f"default for {Target(target)}")


def get_pipeline(name: str = "zero") -> Pass:
    return Sequential(name=name)
