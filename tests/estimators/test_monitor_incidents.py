"""Incidents open, escalate and close, by the readings and by the clock."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import densio
from tests.estimators.monitoring import autoregressive, labels, noise

MONDAY = 1_767_571_200
HOUR, DAY = 3600, 86_400


def watched(values, times=None, model=None, **settings):
    return densio.Monitor(model or densio.Adaptive(), **settings).watch(values, times)[1]


def story(reports):
    """Each report's position and kind."""
    return [(report.position, name(report)) for report in reports]


def name(report):
    if isinstance(report, densio.Recovery):
        return "settled" if report.settled else "back"
    return report.kind


def positions(values, times=None, model=None):
    return [r.position for r in watched(values, times, model) if isinstance(r, densio.Event)]


def wandering(n):
    return 65 + autoregressive(noise(n, 5)) / 2


def test_an_incident_escalates_when_it_gets_much_worse_and_then_closes():
    values = 45 + noise(2000)
    values[[1500, 1504, 1508]] = 54.5, 99, 100
    first, second, recovery = watched(values, np.arange(2000) * 300.0)
    assert (first.position, first.opens, first.severity) == (1500, True, "warning")
    assert (second.position, second.opens, second.severity) == (1504, False, "critical")
    assert recovery == densio.Recovery(1572, 1572, 1572 * 300.0, values[1572], settled=False)


@pytest.mark.parametrize("background", [noise(4000), wandering(4000)], ids=["noise", "wandering"])
@pytest.mark.parametrize("step", [5, 8, -40, 1e6])
def test_a_step_settles_within_200_readings_and_a_spike_after_it_is_news(background, step):
    values = background + step * (np.arange(4000) >= 2000)
    values[3000] += 12
    *_, (closed, how), spike, _ = story(watched(values))
    assert (how, spike) == ("settled", (3000, "outlier"))
    assert closed <= 2200


def test_a_long_dip_that_ends_has_not_settled():
    values = wandering(3000)
    values[2000:2130] -= 12 * np.sin(np.arange(130) * np.pi / 130) ** 0.5
    assert name(watched(values)[-1]) == "back"


def test_a_fall_after_a_rise_is_the_last_event():
    values = 30 + noise(3300)
    values[3000:3060] += 35
    values[3060:] -= 16
    last = [report for report in watched(values) if name(report) == "shift"][-1]
    assert last.position < 3100
    assert last.after == pytest.approx(14, abs=1)


@pytest.mark.parametrize("length", [10, 60, 120, 200, 600])
@pytest.mark.parametrize("ripple", [0, 0.1])
def test_a_planned_stop_hides_no_later_trip(length, ripple):
    values = wandering(4000)
    values[2000 : 2000 + length], values[3500:3512] = ripple * noise(length), 0
    assert {2000, 3500} <= set(positions(values))


def test_each_loss_of_a_heartbeat_is_news():
    values = np.ones(3000)
    values[[1000, 1500, 2000]] = 0
    assert positions(values) == [1000, 1500, 2000]


def test_a_slow_failure_is_dated_from_when_it_began():
    values = 90 + 3 * autoregressive(noise(12_000, 1)) + 0.0
    values[3000:3050] -= 50
    values[11_000:] -= np.minimum(np.arange(1000) / 4, 60)
    shift = next(r for r in watched(values) if r.position > 11_000 and name(r) == "shift")
    assert 10_950 < shift.since < shift.index < 11_250


def test_each_flatline_is_stuck_until_it_ends():
    values, starts = (20 + autoregressive(noise(9000))).round(1), range(1000, 9000, 600)
    for start in starts:
        values[start : start + 20] = values[start]
    stuck = [report for report in watched(values) if name(report) == "stuck"]
    np.testing.assert_allclose([event.since for event in stuck], starts, atol=1)


def test_a_sensor_that_stays_stuck_never_settles():
    values = np.r_[noise(1000), np.full(1000, 0.5), noise(100, 1)]
    stuck, recovery = watched(values, np.arange(2100) * 10.0)
    assert (stuck.kind, stuck.value, stuck.since, stuck.since_time) == ("stuck", 0.5, 1000, 10_000)
    assert (recovery.position, recovery.settled) == (2063, False)


@pytest.mark.parametrize("rest", [0, 20.5])
def test_a_rest_that_comes_every_night_stops_being_news(rest):
    minute = np.arange(10 * 1440)
    values = np.where(minute % 1440 < 800, 20 + noise(len(minute)), rest)
    assert max(positions(values, MONDAY + 60.0 * minute), default=0) < 3 * 1440


@pytest.mark.parametrize("values", [20 + noise(32), np.full(32, 20.0)])
def test_it_reports_a_jump_as_soon_as_it_is_watching(values):
    monitor = densio.Monitor(densio.Adaptive())
    monitor.update(values[:-1])
    assert not monitor.watching
    monitor.update(values[-1:])
    assert monitor.watching
    assert story(monitor.watch([99])[1]) == [(0, "outlier")]


def test_labels_are_watched_once_a_new_one_would_be_news():
    monitor = densio.Monitor(densio.Markov())
    monitor.update(["shut"] * 899)
    assert not monitor.watching
    monitor.update(["shut"])
    assert monitor.watching
    assert story(monitor.watch(["open", *["shut"] * 64])[1]) == [(0, "outlier"), (64, "back")]


@pytest.mark.parametrize(("level", "step"), [(21.5, 0.1), (2.1, 0.1), (1013, 1)])
def test_one_step_after_a_constant_is_at_most_for_information(level, step):
    monitor = densio.Monitor(densio.Adaptive())
    events = monitor.update([*[level] * 600, level + step, *[level] * 100, *[level + step] * 50])[1]
    assert {event.severity for event in events} <= {"info"}


def test_the_severity_of_a_shift_follows_its_size():
    steps = [noise(3300) + size * (np.arange(3300) >= 3000) for size in (0.6, 3, 50)]
    last = [[r for r in watched(values) if name(r) == "shift"][-1] for values in steps]
    assert tuple(event.severity for event in last) == densio.SEVERITIES


def test_limits_hold_from_the_first_reading_with_events_off():
    values = [81, 85, *[50] * 64, 400, *[50] * 63, 90, *[50] * 64]
    reports = watched(values, false_events=0, limits=(None, 80))
    assert story(reports) == [(0, "limit"), (65, "back"), (66, "limit"), (194, "back")]
    assert (reports[0].expected, reports[0].severity) == ((None, 80), "critical")


def test_limits_hold_for_a_value_that_recurs_but_not_for_one_declared_missing():
    values = 20 + noise(700)
    values[[200, 300, 600]], values[[400, 500]] = 99, -5
    reports = watched(values, model=densio.Adaptive(missing=[-5]), limits=[0, 80])
    assert [at for at, kind in story(reports) if kind != "back"] == [200, 300, 600]


@pytest.mark.parametrize("bad", [(1, 0), (0,), (0, 1, 2), (np.nan, 1), (0, np.inf), 5, "01"])
def test_limits_are_checked(bad):
    with pytest.raises(ValueError, match="limits"):
        densio.Monitor(densio.Adaptive(), limits=bad)


def test_a_dismissed_incident_opens_anew_if_it_goes_on():
    monitor = densio.Monitor(densio.Adaptive(), limits=(0, 1))
    assert [len(monitor.update([2])[1]) for _ in range(2)] == [1, 0]
    assert monitor.in_incident
    monitor.dismiss()
    assert not monitor.in_incident
    assert monitor.update([2])[1][0].opens


@pytest.mark.parametrize("step", [8, -8])
def test_sentinels_hide_no_step_and_a_run_of_them_is_an_incident(step):
    values = (20 + noise(2400) / 4 + step * (np.arange(2400) >= 1500)).round(2)
    values[50::100] = values[2000:2030] = -999
    reports = [report for report in watched(values) if report.position > 200]
    assert story(reports)[:2] == [(1500, "outlier"), (1515, "shift")]
    code, recovery = reports[-2:]
    assert (code.kind, code.value, code.index, code.since) == ("code", -999, 2004, 2000)
    assert not recovery.settled


def test_maintenance_raises_nothing_and_teaches_nothing():
    values, monitor = wandering(3000), densio.Monitor(densio.Adaptive(), limits=(-1, 100))
    monitor.update(values[:2000])
    ceilings, monitor.paused = monitor.arrays()["rule_ceiling"], True
    assert monitor.watch([*noise(500), np.nan, 500])[1] == []
    np.testing.assert_array_equal(monitor.arrays()["rule_ceiling"], ceilings)
    assert monitor.model.count > 2400
    monitor.paused = False
    (trip,) = monitor.update([*values[2000:2300], 0.5])[1]
    assert (trip.kind, trip.index) == ("outlier", 2801)


def test_a_pause_keeps_an_incident_open_for_its_recovery():
    monitor = densio.Monitor(densio.Markov())
    monitor.update([*labels(1000), "fault"])
    monitor.paused = True
    monitor.update(labels(200))
    monitor.paused, monitor.false_events = False, 0
    assert story(monitor.watch(labels(100))[1]) == [(63, "back")]


def office(clock):
    is_open = (clock % DAY >= 8 * HOUR) & (clock % DAY < 18 * HOUR) & ((clock // DAY + 3) % 7 < 5)
    return 10 + 40 * is_open + noise(len(clock))


@pytest.mark.parametrize("cadence", [HOUR, 900, 60])
def test_a_night_level_at_noon_is_news(cadence):
    times = MONDAY + np.arange(0, 31 * DAY, cadence, dtype=float)
    values, noon = office(times), (30 * DAY + 11 * HOUR) // cadence
    values[noon : noon + 4 * HOUR // cadence] -= 40
    event = next(report for report in watched(values, times) if report.position > noon / 2)
    assert 0 <= (event.position - noon) * cadence <= HOUR
    assert (event.change, event.severity != "info") == ("level", True)
    assert event.expected[0] < 50 < event.expected[1]
    assert (event.before, event.after) == pytest.approx((50, 10), abs=3)


@pytest.mark.parametrize("minutes", [1, 10, 60, 170])
def test_a_nightly_job_is_no_news_by_its_third_day_but_is_at_another_hour(minutes):
    minute = np.arange(10 * 1440)
    values = 10 + noise(len(minute)) + 60 * ((minute - 360) % 1440 < minutes)
    values[14_000] += 60
    found = positions(values, MONDAY + 60.0 * minute)
    assert found[0] == 360
    assert [at for at in found if at > 2 * 1440] == [14_000]


@pytest.mark.parametrize("cadence", [10, 60, 300])
@pytest.mark.parametrize("start", [0, 14 * HOUR])
def test_working_hours_soon_stop_being_news(cadence, start):
    times = MONDAY + np.arange(start, 16 * DAY, cadence, dtype=float)
    assert sum(at * cadence > 3 * DAY for at in positions(office(times), times)) <= 1


def test_a_change_of_clocks_is_no_news_in_the_streams_zone():
    zone, times = ZoneInfo("Europe/Berlin"), MONDAY + 49 * DAY + np.arange(0, 40 * DAY, 900.0)
    values = office(times + [datetime.fromtimestamp(t, zone).utcoffset().seconds for t in times])
    assert max(positions(values, times, densio.Adaptive(timezone=zone.key)), default=0) < 200
    assert max(positions(values, times)) > 34 * 96


def test_two_zeros_in_a_meter_are_outliers_only():
    values = 5000 + np.cumsum(0.02 + noise(3000) / 500).round(2)
    values[[2400, 2900]] = 0
    reports = watched(values, MONDAY + 300.0 * np.arange(3000))
    assert story(reports) == [(2400, "outlier"), (2464, "back"), (2900, "outlier"), (2964, "back")]


def test_an_angle_raises_nothing_at_north_and_is_reported_as_given():
    values = (10 * noise(1500)).round() % 360
    values[1400] = 200
    event, _ = watched(values, model=densio.Adaptive(wraps=360), limits=(0, 360))
    assert (event.kind, event.position, event.value) == ("outlier", 1400, 200)
    assert 280 < event.expected[0] < 330
