from tests.support import PENGUINS


def test_the_command_tunes_with_deprecations_as_errors(processes):
    """In a process of its own, since only a command that has just begun forks its workers."""
    options = "--target", "sex", "--model", "linear", "--trials", 1, "--workers", 1, "--folds", 2
    strict = {"PYTHONWARNINGS": "error::DeprecationWarning,error::FutureWarning"}
    command = processes.tuner("tune", PENGUINS, *options, env=strict)
    assert command.wait() == 0, command.output()
