from liftwatch.cli import main

main(prog_name="liftwatch")
