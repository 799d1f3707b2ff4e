"""Installs the layer in a worker that `multiprocessing` spawns, which inherits `sys.path` but no import hook."""

import sys

from isomorph.compat import onnxruntime as layer

layer.install()
sys.modules[__name__] = layer
