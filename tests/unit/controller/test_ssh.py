import pytest

from fleetmem.controller.transport.exchange import Exchange
from fleetmem.controller.transport.ssh import SshTransport
from fleetmem.errors import BadInputError
from fleetmem.host.ssh_loader import MARK


@pytest.mark.parametrize("target", ["", "-v", "two words", "atlas\n", "at\x1blas"])
def test_what_is_no_ssh_target_is_refused(target):
    with pytest.raises(BadInputError, match="USER@HOST"):
        SshTransport(target)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_answers_are_picked_out_of_noise_however_they_are_cut_up(size):
    stream = f'["result", 0]\nmotd\n{MARK}["progress", "é"]\nnoise\n{MARK}["result", 1]\nbye'.encode()
    seen, heard = Exchange(), []
    for start in range(0, len(stream), size):
        seen.hear(stream[start : start + size], heard.append)
    assert (heard, seen.answer) == (["é"], ("result", 1))
