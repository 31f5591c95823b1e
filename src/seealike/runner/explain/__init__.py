"""The parts of an explanation page. `request` says what a method's module provides."""

METHODS = ("cam", "bagnet", "adl")  # besides "ice", whose tables are not panels of pictures
