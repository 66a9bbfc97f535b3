from click.testing import CliRunner

from darknet_py.cli.main import program


def run(*words, stdin=None, status=0):
    """Run a command line in this process. An exception that would show as a traceback fails the test.

    A ``status`` of None stands for any failure.
    """
    result = CliRunner().invoke(program, list(map(str, words)), input=stdin, catch_exceptions=False)
    assert result.exit_code == status or (status is None and result.exit_code), result.output
    return result
