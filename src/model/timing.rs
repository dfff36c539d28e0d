//! When a schedule's runs fall.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::{elapsed, later};
use crate::error::{Result, fail};

const LONGEST_PATTERN: usize = 1000;
/// A pattern's missed runs are counted one by one, so the count stops here.
pub const MOST_COUNTED: u64 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    Cron(String),
    Every(Duration),
}

pub enum Clock {
    Cron(Box<Cron>, TimeZone),
    Every(Duration),
}

pub fn zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name.trim()).map_err(|_| {
        let known: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let nearest = crate::error::nearest(name, known.iter().map(String::as_str), 3);
        fail!("bad_argument-timezone", name = name, nearest = nearest)
    })
}

/// In Vixie cron a day must then fit both the day of the month and the day of the week, and otherwise either.
fn has_starred_day(pattern: &str) -> bool {
    match pattern.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, of_month, _, of_week] | [_, _, _, of_month, _, of_week, ..] => {
            of_month.starts_with('*') || of_week.starts_with('*')
        }
        _ => false,
    }
}

impl Timing {
    pub fn clock(&self, timezone: &str) -> Result<Clock> {
        let pattern = match self {
            Self::Every(period) => return Ok(Clock::Every(*period)),
            Self::Cron(pattern) => pattern,
        };
        let bad = |cause: String| fail!("bad_argument-cron", pattern = pattern, cause = cause);
        if pattern.len() > LONGEST_PATTERN {
            return Err(bad(format!("> {LONGEST_PATTERN}")));
        }
        // As in Vixie cron, `30 2,14 * * *` names times of day, which a change of clocks neither skips nor repeats.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
        let parser = parser.dom_and_dow(has_starred_day(pattern)).build();
        Ok(Clock::Cron(Box::new(parser.parse(pattern).map_err(|cause| bad(cause.to_string()))?), zone(timezone)?))
    }
}

fn whole_second(time: Timestamp, zone: &TimeZone) -> ZonedDateTime {
    Timestamp::from_second(time.as_second()).unwrap_or(time).to_zoned_datetime(zone.clone())
}

impl Clock {
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(period) => Some(later(time, *period)).filter(|next| *next < Timestamp::MAX),
            Self::Cron(cron, zone) => {
                Some(cron.find_next_occurrence(&whole_second(time, zone), false).ok()?.timestamp())
            }
        }
    }

    /// Of the runs from `first` until `now`: the latest, and how many came before it.
    pub fn overdue(&self, first: Timestamp, now: Timestamp) -> (Timestamp, u64) {
        match self {
            Self::Every(period) => {
                let count = elapsed(first, now).as_millis() / period.as_millis().max(1);
                (later(first, Duration::from_millis((count * period.as_millis()) as u64)), count as u64)
            }
            Self::Cron(cron, zone) => {
                let runs = std::iter::successors(Some(first), |run| self.next_after(*run).filter(|next| *next <= now));
                match (0..=MOST_COUNTED).zip(runs).last().unwrap_or((0, first)) {
                    (MOST_COUNTED, run) => {
                        let latest = cron.find_previous_occurrence(&whole_second(now, zone), true);
                        (latest.map_or(run, |latest| latest.timestamp()), MOST_COUNTED)
                    }
                    (count, run) => (run, count),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days(pattern: &str) -> Vec<String> {
        let clock = Timing::Cron(pattern.into()).clock("UTC").unwrap();
        let runs = std::iter::successors("2027-01-01T00:00:00Z".parse().ok(), |at| clock.next_after(*at));
        runs.skip(1).take(3).map(|at| at.strftime("%m-%d").to_string()).collect()
    }

    #[test]
    fn a_day_field_that_starts_with_a_star_narrows_the_other() {
        assert_eq!(days("0 3 1-7 * */7"), ["01-03", "02-07", "03-07"]);
        assert_eq!(days("0 0 3 1-7 * */7"), ["01-03", "02-07", "03-07"]);
        assert_eq!(days("0 3 */10 * 1"), ["01-11", "02-01", "03-01"]);
        assert_eq!(days("0 3 * * 1"), ["01-04", "01-11", "01-18"]);
    }

    #[test]
    fn two_restricted_day_fields_add_up() {
        assert_eq!(days("0 3 2 * 1"), ["01-02", "01-04", "01-11"]);
    }

    fn time(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    #[test]
    fn a_change_of_clocks_neither_skips_nor_repeats_a_fixed_time() {
        let clock = Timing::Cron("30 2 * * *".into()).clock("Europe/Berlin").unwrap();
        assert_eq!(clock.next_after(time("2027-03-27T01:30:00Z")), Some(time("2027-03-28T01:00:00Z")));
        assert_eq!(clock.next_after(time("2027-10-30T00:30:00Z")), Some(time("2027-10-31T00:30:00Z")));
        assert_eq!(clock.next_after(time("2027-10-31T00:30:00Z")), Some(time("2027-11-01T01:30:00Z")));
    }

    #[test]
    fn overdue_runs_are_counted_up_to_the_latest() {
        let first = time("2027-01-01T00:00:00Z");
        for timing in [Timing::Cron("0 * * * *".into()), Timing::Every(Duration::from_secs(3600))] {
            let clock = timing.clock("UTC").unwrap();
            assert_eq!(clock.overdue(first, first), (first, 0));
            assert_eq!(clock.overdue(first, time("2027-01-01T03:59:59Z")), (time("2027-01-01T03:00:00Z"), 3));
        }
        let each_second = Timing::Cron("* * * * * *".into()).clock("UTC").unwrap();
        let next_year = time("2028-01-01T00:00:00Z");
        assert_eq!(each_second.overdue(first, next_year), (next_year, MOST_COUNTED));
    }
}
