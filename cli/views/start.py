"""A start forecast on a terminal."""

from lahar.cli.terminal import say
from lahar.domain.instants import DAY, SECOND, Instant, format_clock, format_duration, format_instant
from lahar.domain.units import counted, some_of
from lahar.simulation.history.run_time_model import RunTimeBasis
from lahar.simulation.starts.forecast import StartForecast

_MOST_NAMED = 8
_GOING_BY: dict[RunTimeBasis, str] = {
    "siblings": "run time from its own finished pods",
    "name": "run time from jobs with a like name",
    "queue": "run time from its queue's jobs",
    "log": "run time from all the log's jobs",
    "deadline": "run time from its deadline alone",
    "age": "run time unknown",
}


def show_start(forecast: StartForecast) -> None:
    if start := forecast.start:
        waits = " to ".join(format_duration(each - forecast.at) for each in (start.earliest, start.latest))
        earliest, latest = (_time(each, forecast.at) for each in (start.earliest, start.latest + SECOND - 1))
        say(f"It should start between {earliest} and {latest}, after {waits} more.", "strong")
        say(f"This is an estimate: about four in five of {forecast.runs} simulated runs start in it.", "faint", 2)
    else:
        say(f"No start time. {forecast.reason}", "strong")
    if forecast.ahead:
        say(f"Ahead of it: {some_of(forecast.ahead, _MOST_NAMED)}.", indent=2)
    elif start:
        say("No waiting job usually goes before it.", indent=2)
    if forecast.later_jobs_ahead:
        later = counted(forecast.later_jobs_ahead, "job")
        say(f"Going by past submissions, about {later} not yet submitted will go first.", indent=2)
    if forecast.waits_for:
        say("It waits for these to end:", indent=2)
    for job in forecast.waits_for:
        how_often = f"in {job.runs} of {forecast.runs} runs; " if forecast.runs else ""
        say(f"{job.name} ({how_often}{_GOING_BY[job.basis]})", indent=4)
    for each in forecast.start_assumptions:
        if each.affects != "nothing":
            say(each.text, "faint", 2)
    say()


def _time(at: Instant, now: Instant) -> str:
    return format_clock(at) if at // DAY == now // DAY else format_instant(at - at % SECOND)
