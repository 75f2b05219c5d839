"""From files, a preset and a layer to a problem: the one way for commands, window and scripts.

`choices` fills in a `ProblemSpec`, `Inputs` reads what that names and makes the `Problem`, and
`scripts` prints the steps that `Inputs` took.
"""
