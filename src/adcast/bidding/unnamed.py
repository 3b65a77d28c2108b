"""Bids that were given no id. A notice does not say which of them it is for, so it settles the safest one.

That is the lowest open bid that could have cost its price. Whichever bid the notice was really for, on whichever
thread, what stays reserved then covers the others. A bid of zero counts too: its notice must not release a real bid.
"""

import threading

_SKIPS_TO_BE_SURE = 10  # a queue of notices could lengthen just at a bid of zero, but hardly so often and never else


class NoticeHabit(threading.local):
    """Finds out whether a thread bids one auction at a time, and sends no notice for a bid of zero.

    Its zeros would otherwise take up the notices of its real losses, which would stay reserved.
    """

    def __init__(self) -> None:
        self.in_turn = True  # so far, each real bid had the next notice, and nothing else had one
        self.awaits_notice = False
        self.zeros = 0  # that have had no notice
        self.skips = 0  # times that a real bid followed such a zero
        self.after_zero = False

    def bids(self, bid: float) -> int:
        """Take in a bid. Returns how many zeros are now known to get no notice."""
        if self.awaits_notice:
            self.in_turn = False
        elif not bid:
            self.zeros, self.after_zero = self.zeros + 1, True
        else:
            self.awaits_notice = True
            if self.after_zero:
                self.skips, self.after_zero = self.skips + 1, False
                if self.skips >= _SKIPS_TO_BE_SURE:
                    skipped, self.zeros = self.zeros, 0
                    return skipped
        return 0

    def hears(self) -> None:
        if self.awaits_notice:
            self.awaits_notice = False
        else:
            self.in_turn = False
