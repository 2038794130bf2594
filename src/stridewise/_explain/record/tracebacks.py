"""Keeps the recorder's own frames out of the tracebacks that the user's code sees."""


def drop_recorder_frames(error: BaseException) -> None:
    """For an `except` block that ends in a bare `raise`, which adds no frame of its own."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__package__") == __package__:
        entry = entry.tb_next
    error.__traceback__ = entry
