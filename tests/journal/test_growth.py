from bench import growth
from yunicore import Config, Retention, Rule, Scheduler, Template

CONFIG = Config(template=Template(), rules=[Rule("root.{user}")], retention=Retention(ended_keys=0))


async def test_users_applications_queues_and_shapes_that_have_gone_leave_nothing_in_a_snapshot(place):
    sizes = []
    for rounds in (range(100, 101), range(101, 106)):
        async with Scheduler(CONFIG, journal=place.location) as scheduler:
            await scheduler.add_node("box", {"cpu": 10_000, "memory": "8Ti"})
            for number in rounds:
                apps = await growth.submit_round(scheduler, number)
                await scheduler.settle()
                ids = [each.id for each in await scheduler.allocations()]
                assert len(ids) == growth.APPS_PER_ROUND * growth.ASKS_PER_APP
                await scheduler.release(ids)
                for app in apps:
                    await scheduler.remove_app(app)
        place.compact()
        sizes += place.sql("SELECT sum(length(payload)) FROM snapshot_parts")[0]
    assert sizes[1] < sizes[0] + 50  # One more epoch, and longer counters.
    assert place.count("batches") == 0


def test_the_benchmark_reports_as_it_goes(capsys):
    assert growth.main(["--grants", "4000"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["grants", "2,000", "4,000"]
