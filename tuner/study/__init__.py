"""`Study`, its state here or on a service, and the loops that run its trials."""


def __getattr__(name: str) -> object:
    """Pickled studies name `tuner.study.Study`. It loads on first use, as `tuner`'s names do."""
    if name != "Study":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tuner.study.study import Study

    return Study
