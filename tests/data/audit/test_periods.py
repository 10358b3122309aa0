from abtails.data.audit.split import failures_by_period
from tests.support import real


def test_upworthys_fault_window_shows_unprompted():
    periods = failures_by_period(real("upworthy", exclude_dates=[]).split)
    raised = periods.loc[periods["raised"], "start"].dt.strftime("%Y-%m")
    # The publisher's window is 2013-06-25 to 2014-01-10.
    assert {f"2013-{month:02}" for month in range(7, 13)} <= set(raised)
    assert raised.between("2013-06", "2014-01").all()
