"""Run by test_commands.py, in a process of its own."""

import signal

from stereo.cli.interrupts import until_interrupted


def test_ctrl_c_lets_a_reader_finish_the_set_in_hand():
    done, before = [], signal.getsignal(signal.SIGINT)
    for number in until_interrupted(iter(range(9))):
        if number == 2:
            signal.raise_signal(signal.SIGINT)
        done.append(number)
    assert (done, signal.getsignal(signal.SIGINT)) == ([0, 1, 2], before)


def test_an_abandoned_reader_leaves_a_later_handler_alone():
    reader, before = until_interrupted(iter(range(9))), signal.getsignal(signal.SIGINT)
    next(reader)
    signal.signal(signal.SIGINT, print)
    reader.close()
    assert signal.signal(signal.SIGINT, before) is print
