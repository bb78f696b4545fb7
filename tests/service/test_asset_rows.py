"""How an asset's rows are made of its members' readings, and what becomes of their incidents."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densio
from densio_service import limits
from densio_service.asset_names import address_of
from densio_service.core.assets import Assets
from densio_service.core.commands import Alert, AssetDeclaration, Delete, Write
from densio_service.core.incidents import HOLD_SECONDS, Incidents, IncidentsSnapshot
from densio_service.core.messages import incident_message
from densio_service.core.snapshot import AssetProgress
from densio_service.readings import Batch
from densio_service.runtime.assets.alignment import PATIENCE_SECONDS, align
from densio_service.runtime.assets.feeder import Feeder
from densio_service.runtime.assets.members import Member
from densio_service.schema.events import Transition
from densio_service.schema.incidents import Window
from tests.machines import machine
from tests.runtime import NOW, seconds_before, with_runtime

PUMP = address_of("pump")
ASSETS = {PUMP: AssetDeclaration("p/", None, None)}


def member(times, values=None, cadence=1.0, idle=0.0, usual_gap=0.0, newest=None):
    times = np.array(times, float)
    values = times.copy() if values is None else np.array(values, float)
    newest = times[-1] if newest is None else newest
    return Member(
        "", None, None, cadence, False, 0, newest, 0.0, idle, usual_gap, True, times, values
    )


def rows_of(*members, spans=None):
    return align(list(members), AssetProgress(), spans or [0.0] * len(members))


@given(st.integers(0, 99), st.sampled_from([0.1, 1, 300]), st.integers(1, 40))
def test_jittered_members_that_arrive_apart_give_the_table_that_was_sent(seed, cadence, most):
    rng, table = np.random.default_rng(seed), machine(120, 4)
    times = cadence * (np.arange(120)[:, None] + rng.uniform(-0.1, 0.1, table.shape))
    progress, sent, found = AssetProgress(), np.ones(4, int), []
    while sent.min() < 120:
        sent = np.minimum(sent + rng.integers(0, most + 1, 4), 120)
        members = []
        for own, values, count in zip(times.T, table.T, sent, strict=True):
            new = slice(own.searchsorted(progress.watermark, "right"), count)
            members.append(member(own[new], values[new], cadence, newest=own[count - 1]))
        if len((rows := align(members, progress, [0.0] * 4)).times):
            progress, found = AssetProgress(watermark=rows.times[-1]), [*found, *rows.values]
    np.testing.assert_equal(found, table)


def test_a_fast_member_gives_its_nearest_and_a_slow_one_stands_until_it_is_dead():
    fast, slow = member(np.arange(0, 40, 0.25), cadence=0.25), member([0, 5], cadence=5, idle=99)
    times, values = rows_of(member(np.arange(30)), fast, slow)
    np.testing.assert_equal(values[:, :2].T, [times, times])
    np.testing.assert_equal(values[:, 2], [0] * 5 + [5] * 15 + [np.nan] * 10)


def test_readings_that_share_a_second_are_matched_in_order_once_it_is_over():
    stamps, values = np.arange(35) // 10, np.arange(35)
    found = rows_of(member(stamps, values, 0.1), member(stamps, -values, 0.1)).values
    np.testing.assert_equal(found.T, [values[:30], -values[:30]])


def test_fast_members_that_die_neither_stand_nor_stop_the_others():
    alive, dead = member(np.arange(1, 20) / 10, cadence=0.1), member([], None, 0.1, 99, newest=-0.1)
    progress = AssetProgress(watermark=0.0, last_row=[0.0] * 3)
    values = align([alive, dead, dead], progress, [0.0] * 3).values
    np.testing.assert_equal(values.T, [alive.values, *np.full((2, 19), np.nan)])


def test_others_fill_a_members_gap_and_a_gap_in_all_is_a_break():
    times, values = rows_of(member([0, 1, 4, 20]), member([0, 1, 2, 3, 4, 20]))
    assert times.tolist() == [0, 1, 2, 3, 4, 19, 20]
    assert np.isnan(values).sum(axis=1).tolist() == [0, 0, 1, 1, 0, 2, 0]


@pytest.mark.parametrize(
    ("idle", "usual_gap", "span", "rows"),
    [
        pytest.param(1, 1, 0, 10, id="just written"),
        pytest.param(PATIENCE_SECONDS + 2, 1, 0, 100, id="dead"),
        pytest.param(50, 60, 59, 10, id="uploads each minute"),
        pytest.param(50, 60, 0, 100, id="reports on change"),
        pytest.param(900, 3600, 3599, 100, id="uploads each hour"),
    ],
)
def test_a_row_waits_only_for_a_member_that_is_expected(idle, usual_gap, span, rows):
    behind = member(np.arange(10), idle=idle, usual_gap=usual_gap)
    assert len(rows_of(member(np.arange(100)), behind, spans=[0, span]).times) == rows


def test_members_that_all_upload_seldom_wait_for_each_other():
    first, second = member(np.arange(900), usual_gap=900), member([0], idle=901, usual_gap=900)
    assert rows_of(first, second, spans=[899, 899]).times.tolist() == [0]


def test_members_that_never_overlap_give_no_more_rows_than_one_does(monkeypatch):
    monkeypatch.setattr(limits, "ASSET_ROWS", 10)
    assert len(rows_of(member(range(10), idle=99), member(range(10, 20))).times) == 10


async def feed(runtime, rows, times, columns=range(5)):
    for column in columns:
        await runtime.write(rows[:, column], times, name=f"p/{column}")
    await runtime.feeder.feed_all()
    return runtime.local.state.assets[PUMP]


@with_runtime
async def test_readings_that_come_behind_its_rows_are_relearned(runtime):
    rows, times, network = machine(900), seconds_before(NOW - 9e6, 900), densio.Network()
    await runtime.committer.set_asset(PUMP, ASSETS[PUMP])
    await feed(runtime, rows[600:], times[600:], range(3))
    await feed(runtime, rows[600:], times[600:], range(3, 5))
    await runtime.archive()
    asset = await feed(runtime, rows[:600], times[:600])
    network.update(rows, times)
    np.testing.assert_equal(asset.network.arrays(), network.arrays())


@with_runtime
async def test_it_goes_on_watching_while_a_new_member_warms_up(runtime):
    rows, times = machine(2500, 6), seconds_before(NOW, 2500, 0.1)
    rows[1100, 1] += 3
    rows[2300, 5] += 3
    await feed_history(runtime, rows[:1000], times[:1000])
    for part in np.split(np.arange(1000, 2500), 30):
        asset = await feed(runtime, rows[part], times[part], range(6))
        assert asset.network.watching
    found = [(event.time, event.suspects[0].stream) for event in asset.events if event.live]
    assert found == [(times[1100], "p/1"), (times[2300], "p/5")]


@with_runtime
async def test_a_damaged_member_is_left_out(runtime):
    runtime.local.restore("p/damaged", 0, b"damaged")
    await feed_history(runtime, machine(300), seconds_before(NOW, 300))
    asset = runtime.local.state.assets[PUMP]
    assert (asset.network.count, runtime.feeder.left_out) == (300, {PUMP: 1})


@with_runtime
async def test_maintenance_and_history_open_no_incident(runtime):
    rows, times = machine(1400), seconds_before(NOW, 1400, 0.1)
    rows[[800, 1200], 1] += 3
    await feed_history(runtime, rows[:1000], times[:1000])
    await runtime.committer.set_window("w", Window("w", "p/1", times[1190], times[1210]))
    asset = await feed(runtime, rows[1000:], times[1000:])
    assert [(event.time, event.live) for event in asset.events] == [(times[800], False)]
    assert (asset.outbox, asset.network.count) == ([], 1400)


@with_runtime
async def test_an_uploaded_file_without_times_opens_no_incident(runtime):
    rows = machine(900)
    rows[800, 1] += 3
    await runtime.committer.set_asset(PUMP, ASSETS[PUMP])
    for column, values in enumerate(rows.T):
        await runtime.submit(Write(f"p/{column}", Batch(values.copy()), backfill=True))
    asset = await feed(runtime, rows, None, columns=())
    assert ([event.live for event in asset.events], asset.outbox) == ([False], [])


@pytest.mark.parametrize("cadence", [0.5, 60])
@with_runtime
async def test_untimed_members_that_are_written_in_turn_give_the_table_sent(runtime, cadence):
    await runtime.committer.set_asset(PUMP, ASSETS[PUMP])
    for row in (rows := machine(30)):
        runtime.seconds += cadence
        for column, value in enumerate(row):
            runtime.seconds += 0.005 * (column == 2)
            await runtime.write([value], name=f"p/{column}")
        for _ in range(2):  # The second round finds only those that came after the row's time.
            await runtime.feeder.feed_all()
    asset = runtime.local.state.assets[PUMP]
    assert (asset.network.count, asset.progress.last_row) == (30, rows[-1].tolist())


@pytest.mark.parametrize("offset", [-3600, 3600])
@with_runtime
async def test_a_member_with_a_wrong_clock_is_left_out(runtime, offset):
    await runtime.committer.set_asset(PUMP, ASSETS[PUMP])
    for rows in np.split(machine(120), 6):
        runtime.seconds += 20
        times = seconds_before(runtime.now(), 20)
        await runtime.write(rows[:, 0], times + offset, name="p/0")
        asset = await feed(runtime, rows, times, range(1, 5))
    assert (asset.progress.members, asset.network.count) == (["p/1", "p/2", "p/3", "p/4"], 120)
    assert runtime.feeder.left_out == {PUMP: 1}


@pytest.mark.parametrize(("count", "step"), [(100, 1), (4000, 0)])
@with_runtime
async def test_rows_that_another_replica_logs_meanwhile_are_learned_once(runtime, count, step):
    async def overtaken(query):
        found = await runtime.read_all(query)
        if query.wanted[0].most >= count:
            await runtime.feeder.feed_all()
        return found

    rows, times = machine(300 + count), seconds_before(NOW - 100, 300)
    await feed_history(runtime, rows[:300], times)
    for column, values in enumerate(rows[300:].T):
        await runtime.write(values, NOW - 100 + step * np.arange(count), name=f"p/{column}")
    await Feeder(runtime.local, runtime.committer, overtaken).feed_all()
    assert runtime.local.state.assets[PUMP].network.count == len(rows)


@pytest.mark.parametrize("ending", ["removed", "recovered"])
@with_runtime
async def test_its_incident_closes_without_members_and_when_unwatched(runtime, ending):
    rows, times = machine(1100), seconds_before(NOW, 1100, 0.1)
    rows[800, 1] += 3
    await feed_history(runtime, rows[:800], times[:800])
    asset = await feed(runtime, rows[800:805], times[800:805])
    assert asset.incident
    await runtime.committer.set_asset(PUMP, AssetDeclaration("p/", None, 0))
    for column in range(1, 5) if ending == "removed" else ():
        await runtime.submit(Delete(f"p/{column}"))
    await feed(runtime, rows[805:], times[805:], [0] if ending == "removed" else range(5))
    assert (asset.incident, asset.outbox[-1].ending) == (None, ending)


async def feed_history(runtime, rows, times):
    for column in range(5):
        await runtime.write(rows[:, column], times, name=f"p/{column}")
    await runtime.committer.set_asset(PUMP, AssetDeclaration("p/", None, None, times[-1]))
    await runtime.feeder.feed_all()


class Fleet:
    """It is stored and restored at each step."""

    def __init__(self):
        self.incidents, self.openings, self.notices = Incidents(IncidentsSnapshot()), {}, []

    def step(self, now, name=None, kind="outlier", severity="warning", since=None):
        self.incidents, changes = Incidents(self.incidents.snapshot()), []
        if name:
            if ending := {"closes": "recovered", "settles": "settled"}.get(kind):
                event = self.openings.pop(name).closing(ending, now, now)
            else:
                more = {"severity": severity, "opens": name not in self.openings}
                event = Transition(kind, 0, now, now, True, since_time=since, **more)
                self.openings.setdefault(name, event)
            changes = [*self.incidents.apply(Alert(name, event), Assets(ASSETS), now)]
        changes += self.incidents.release(now)
        return [(each.name, each.closing and each.closing.ending) for each in changes]


def test_an_assets_incident_takes_in_its_members_and_lasts_as_long_as_any():
    fleet = Fleet()
    assert fleet.step(0, "p/0") == fleet.step(1, "p/1") == fleet.step(2, "p/1", "closes") == []
    assert fleet.step(3, "other") == [("other", None)]
    assert fleet.step(4, PUMP) == [("pump", None)]
    assert fleet.step(5, "p/2") == fleet.step(99) == []
    assert fleet.step(100, "p/2", "limit", "critical") == [("pump", None)]
    assert fleet.step(101, "p/3", "silent") == [("p/3", None)]
    assert fleet.step(101, PUMP, "shift") == fleet.step(101, PUMP, "closes") == []
    assert fleet.step(102, PUMP) == [("pump", None)]
    assert fleet.step(102, PUMP, "closes") == fleet.step(103, "p/0", "closes") == []
    assert fleet.step(104, "p/2", "settles") == [("pump", "settled")]
    (closed,) = fleet.incidents.closed.values()
    assert [alert.stream for alert in closed.taken] == ["p/0", "p/1", "p/2", "p/2"]
    assert set(fleet.incidents.openings) == {"other", "p/3"}


def test_a_members_new_fault_is_notified_once_its_asset_has_recovered():
    fleet = Fleet()
    assert fleet.step(0, PUMP) == [("pump", None)]
    assert fleet.step(1, "p/0", "stuck") == fleet.step(2, PUMP, "closes") == []
    assert fleet.step(9000, "p/1") == [("pump", None)]
    message = incident_message(fleet.incidents.open[PUMP])
    assert message.startswith("p/0: Stuck")
    assert "p/1: " in message


def test_a_members_notice_goes_out_if_its_asset_says_nothing_in_time():
    fleet = Fleet()
    assert fleet.step(0, "p/0") == fleet.step(HOLD_SECONDS - 1) == []
    assert fleet.step(HOLD_SECONDS) == [("p/0", None)]
    assert fleet.step(500, "p/1") == []
    assert fleet.step(550) == [("p/1", None)]
    assert fleet.step(600, PUMP, "shift", since=490) == [("p/1", "merged"), ("pump", None)]
    assert set(fleet.incidents.open) == {"p/0", PUMP}
