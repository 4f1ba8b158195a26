"""Tab completion in bash. Hydra finds the words, but its own script serves only `python FILE`."""

import os
from collections.abc import Sequence

from harness.cli.sweeping import printed_by_hydra
from harness.errors import ConfigError

FLAGS = ("-sc", "--shell-completion")
# Bash replaces only what follows the last `=`. For any other use of python, it falls back on file names.
_SCRIPT = """_ltr_harness() {
    local line=${COMP_LINE:0:COMP_POINT} word
    COMPREPLY=()
    [[ $line == *" -m harness "* ]] || return 0
    for word in $(COMP_LINE=$line "$1" -m harness -sc query=bash 2>/dev/null); do
        [[ $COMP_WORDBREAKS == *=* && ${line##* } == *=* ]] && word=${word#*=}
        [[ $word == *[=./] ]] && compopt -o nospace 2>/dev/null
        COMPREPLY+=("$word")
    done
}
complete -o default -F _ltr_harness python python3"""


def complete(arguments: Sequence[str]) -> str:
    """What the shell asked for."""
    if "install=bash" in arguments:
        return _SCRIPT
    if "query=bash" not in arguments:
        raise ConfigError('Completion is for bash. Turn it on with: eval "$(python -m harness -sc install=bash)"')
    word = os.environ.get("COMP_LINE", "").rpartition(" ")[2]
    if word.startswith("-"):
        return ""
    os.environ["COMP_LINE"] = f"harness {word}"  # where Hydra looks
    return printed_by_hydra(["-sc", "query=bash"]).strip()
