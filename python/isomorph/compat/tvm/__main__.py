from isomorph.compat._alias import run_script

run_script("tvm")
