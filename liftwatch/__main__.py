from liftwatch.cli import script

script()
