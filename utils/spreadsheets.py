"""Users' text in a CSV file."""


def not_a_formula(text: str) -> str:
    """A spreadsheet would run a name that starts like one."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
