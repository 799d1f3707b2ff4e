from isomorph.compat._alias import run_script
from isomorph.compat.onnxruntime import install

run_script("onnxruntime", install)
