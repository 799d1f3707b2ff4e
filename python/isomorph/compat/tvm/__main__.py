from isomorph.compat._alias import run_script
from isomorph.compat.tvm import install

run_script("tvm", install)
