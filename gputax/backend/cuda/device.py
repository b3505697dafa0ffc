def problem():
    return "x"
